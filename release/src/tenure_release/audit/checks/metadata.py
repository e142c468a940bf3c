"""Checks on a wheel's metadata: RECORD, METADATA and WHEEL."""

import collections
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from packaging.metadata import InvalidMetadata, Metadata
from packaging.tags import parse_tag
from packaging.utils import canonicalize_name, canonicalize_version

from tenure_release.audit.inputs import Inputs
from tenure_release.audit.problems import LOCAL_VERSION, Problem
from tenure_release.audit.wheel import SCHEMES, Member, Wheel
from tenure_release.output.console import listed

# Installers refuse a wheel in which one of these is wrong.
_ESSENTIAL_FIELDS = ("name", "version", "requires-dist")

# By the hash of METADATA. Rendering a description is slow, and a release's wheels share theirs.
_twine_faults: dict[bytes, str] = {}


def check_record(inputs: Inputs) -> Iterator[Problem]:
    wheel = inputs.wheel
    own = {wheel.info + name for name in ("RECORD", "RECORD.jws", "RECORD.p7s")}
    if twice := [name for name, count in collections.Counter(wheel.names).items() if count > 1]:
        yield Problem("record", f"the archive holds {listed(twice)} more than once")
    if not wheel.record or any(len(row) != 3 for row in wheel.record):
        yield Problem("record", "RECORD is missing, or its rows are not a path, a hash and a size")
        return
    rows = {
        name: (digest.rstrip("="), size)
        for name, digest, size in wheel.record
        if name not in own and not name.endswith("/")
    }
    if unlisted := wheel.members.keys() - rows.keys() - own:
        yield Problem("record", f"RECORD does not list {listed(unlisted)}")
    if absent := rows.keys() - wheel.members.keys():
        yield Problem("record", f"RECORD lists {listed(absent)}, which the wheel lacks")
    present = rows.keys() & wheel.members.keys()
    if wrong := [name for name in present if not _agrees(*rows[name], wheel.members[name])]:
        yield Problem("record", f"RECORD has the wrong hash or size for {listed(wrong)}")
    if unhashed := [name for name in present if not rows[name][0]]:
        yield Problem("record", f"RECORD has no hash for {listed(unhashed)}", "error-if-strict")


def _agrees(digest: str, size: str, member: Member) -> bool:
    return digest in ("", member.hash) and size in ("", str(member.size))


def check_metadata(inputs: Inputs) -> Iterator[Problem]:
    wheel = inputs.wheel
    yield from list(_check_fields(wheel)) or _check_with_twine(wheel)
    headers = wheel.headers("METADATA")
    own = wheel.distribution, canonicalize_version(wheel.version)
    claims = {
        "METADATA": (headers["Name"], headers["Version"]),
        wheel.info: wheel.info.removesuffix(".dist-info/").rpartition("-")[::2],
    }
    for where, (name, version) in claims.items():
        if name and version and (canonicalize_name(name), canonicalize_version(version)) != own:
            named = f"{wheel.distribution} {wheel.version}"
            yield Problem("metadata", f"it is named for {named}, and {where} for {name} {version}")
    folders = {name.split("/")[0] for name in wheel.names}
    if len(infos := [name for name in folders if name.endswith(".dist-info")]) > 1:
        yield Problem("metadata", f"it has more than one .dist-info folder: {listed(infos)}")
    if wheel.version.local:
        yield Problem("metadata", f"{LOCAL_VERSION} {wheel.version}", "error-if-own")
    if not re.fullmatch(r"[12]\.\d+", headers.get("Metadata-Version", "").strip()):
        yield Problem("metadata", "METADATA has no Metadata-Version that installers know")
    yield from _check_wheel_file(wheel)
    yield from _check_installable(wheel)


def _check_fields(wheel: Wheel) -> Iterator[Problem]:
    try:
        Metadata.from_email(wheel.metadata_file("METADATA"))
    except ExceptionGroup as group:
        for error in group.exceptions:
            field = error.field.replace("_", "-") if isinstance(error, InvalidMetadata) else ""
            # Installers and PyPI accept a field that is newer than Metadata-Version says.
            if "introduced in" not in str(error):
                message = f"METADATA: {str(error)[:300]}"
                yield Problem(
                    "metadata", message, "error" if field in _ESSENTIAL_FIELDS else "error-if-own"
                )


def _check_installable(wheel: Wheel) -> Iterator[Problem]:
    try:
        wheel.metadata_file("METADATA").decode()
    except UnicodeDecodeError:
        yield Problem("metadata", "METADATA is not UTF-8")
    paths = (name.split("/") for name in wheel.names)
    data = (parts for parts in paths if parts[0].endswith(".data") and len(parts) > 1)
    if misplaced := ["/".join(parts) for parts in data if parts[1] not in SCHEMES]:
        yield Problem("metadata", f"installers have no place for {listed(misplaced)}")
    for name, target in wheel.scripts:
        if ":" not in target:
            yield Problem("metadata", f"the script `{name[:50]} = {target[:50]}` names no function")


def _check_wheel_file(wheel: Wheel) -> Iterator[Problem]:
    headers = wheel.headers("WHEEL")
    if not headers.get("Wheel-Version", "").startswith("1."):
        yield Problem("metadata", "WHEEL is missing, or has no Wheel-Version that pip knows")
        return
    try:
        tags = {tag for text in headers.get_all("Tag", []) for tag in parse_tag(text.strip())}
    except ValueError:
        tags = set()
    if tags != wheel.tags:
        yield Problem(
            "metadata", "the tags in WHEEL are not those in the file's name", "error-if-strict"
        )


def _check_with_twine(wheel: Wheel) -> Iterator[Problem]:
    """As `twine check` does, ask whether PyPI would take the metadata and show the description."""
    key = hashlib.sha256(wheel.metadata_file("METADATA")).digest()
    if key not in _twine_faults:
        _twine_faults[key] = _twine_fault(wheel.path)
    if fault := _twine_faults[key]:
        reason = " ".join(fault.split())[:300]
        yield Problem("metadata", f"twine check fails: {reason}", "error-if-own")


def _twine_fault(path: Path) -> str:
    from twine.commands import check  # slow to import

    errors = check._WarningStream()
    try:
        _, is_ok = check._check_file(str(path), errors)
    except OSError:
        raise
    except Exception as error:  # noqa: BLE001 (twine and docutils raise many types of error)
        return str(error) or type(error).__name__
    return "" if is_ok else f"the description cannot be rendered: {errors}"
