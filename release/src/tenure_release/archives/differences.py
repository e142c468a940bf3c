"""Says where two builds of a wheel or an sdist differ."""

import io
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from tenure_release.archives.reading import open_wheel, sdist_members
from tenure_release.errors import BadInput
from tenure_release.system.files import digest

_MAX_SHOWN = 20
_EXCERPT_BYTES = 40
_CHUNK_BYTES = 2**16


@dataclass(frozen=True)
class _Member:
    content: bytes
    details: dict[str, object]  # its mode, time and so on


def differences(first: Path, second: Path) -> list[str]:
    """Return a line for each difference. The list is empty only if the files are identical."""
    one, two = _read(first), _read(second)
    found = list(_compare(one, two))
    if len(found) > 1:  # then RECORD only repeats the others
        found = [each for each in found if ".dist-info/RECORD: " not in each]
    if not found and digest(first) != digest(second):
        found = ["the members are the same, and are compressed or packed differently"]
    more = len(found) - _MAX_SHOWN
    return found if more <= 0 else [*found[:_MAX_SHOWN], f"and {more} more"]


def _read(archive: Path) -> dict[str, _Member]:
    if archive.name.endswith(".tar.gz"):
        return {
            each.name: _Member(content, _tar_details(each))
            for each, content in sdist_members(archive)
        }
    if archive.suffix != ".whl":
        raise BadInput(f"{archive} is not named like a wheel or an sdist")
    with open_wheel(archive) as wheel:
        return {
            each.filename: _Member(
                wheel.read(each),
                {
                    "mode": f"{each.external_attr >> 16 & 0o7777:o}",
                    "time": "{}-{:02}-{:02} {:02}:{:02}:{:02}".format(*each.date_time),
                },
            )
            for each in wheel.infolist()
        }


def _tar_details(member: tarfile.TarInfo) -> dict[str, object]:
    return {"mode": f"{member.mode:o}", "time": member.mtime, "owner": (member.uid, member.uname)}


def _compare(one: dict[str, _Member], two: dict[str, _Member]) -> Iterator[str]:
    for name in sorted(one.keys() ^ two.keys()):
        yield f"{name}: only in the {'first' if name in one else 'second'}"
    shared = [name for name in one if name in two]
    for name in shared:
        if one[name].content != two[name].content:
            yield f"{name}: {_where(one[name].content, two[name].content)}"
    for name in shared:
        for detail, value in one[name].details.items():
            if value != (other := two[name].details.get(detail)):
                yield f"{name}: its {detail} is {value}, then {other}"
    if shared != [name for name in two if name in one]:
        yield "the members are in a different order"


def _where(one: bytes, two: bytes) -> str:
    if in_sections := _in_sections(one, two):
        return in_sections
    at = _first_difference(one, two)
    if b"\0" in one or b"\0" in two:
        return _at_byte(one, two)
    start, line = max(one.rfind(b"\n", 0, at) + 1, at - _EXCERPT_BYTES), one.count(b"\n", 0, at) + 1
    texts = (each[start : at + _EXCERPT_BYTES].split(b"\n")[0] for each in (one, two))
    return "line {} has {!r}, then {!r}".format(line, *(t.decode(errors="replace") for t in texts))


def _in_sections(one: bytes, two: bytes) -> str | None:
    """Compare ELF files by section, since one change shifts every byte that follows it."""
    try:
        first, second = _sections(one), _sections(two)
    except ELFError:
        return None
    changed = [name for name in first | second if first.get(name) != second.get(name)]
    if not changed:
        return None
    # The usual cause is a path or a date, so look first in the sections that hold strings.
    causes = (".comment", ".rodata", ".debug_line_str", ".debug_str", ".text", changed[0])
    cause = next(name for name in causes if name in changed)
    where = _at_byte(first.get(cause, b""), second.get(cause, b""))
    others = ", ".join(name for name in changed if name != cause)
    return f"in section {cause}, {where}" + (f"; also in {others}" if others else "")


def _sections(elf: bytes) -> dict[str, bytes]:
    return {
        each.name: elf[each["sh_offset"] : each["sh_offset"] + each["sh_size"]]
        for each in ELFFile(io.BytesIO(elf)).iter_sections()
        if each["sh_type"] != "SHT_NOBITS"
    }


def _at_byte(one: bytes, two: bytes) -> str:
    at = _first_difference(one, two)
    excerpt = slice(at, at + _EXCERPT_BYTES)
    return f"byte {at:,} starts {one[excerpt]!r}, then {two[excerpt]!r}"


def _first_difference(one: bytes, two: bytes) -> int:
    end, at = min(len(one), len(two)), 0
    while at < end and one[at : at + _CHUNK_BYTES] == two[at : at + _CHUNK_BYTES]:
        at += _CHUNK_BYTES
    return next((each for each in range(at, end) if one[each] != two[each]), end)
