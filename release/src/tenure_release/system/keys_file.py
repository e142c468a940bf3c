"""Finds the keys and revocations in a KEYS file.

People append whatever gpg exports, armoured or binary, with prose in between, but gpg itself reads
only the kind that it meets first. RFC 9580 describes armour and packets.
"""

import base64
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tenure_release.errors import BadInput
from tenure_release.system.files import read_bytes

MAX_MIB = 16

_SIGNATURE, _KEY, _TRUST, _USER_ID, _SUBKEY, _PHOTO = 2, 6, 12, 13, 14, 17
_KEY_REVOCATION, _SUBKEY_REVOCATION = b"\x20", b"\x28"
_VERSIONS = range(2, 7)
# A key's or a signature's header, and then its version: a control character, which prose never has.
_BINARY_START = re.compile(
    rb"(?s)(?:[\x88\x98].|[\x89\x99]..|[\x8a\x9a]....|[\xc2\xc6](?:.|..|\xff....))[\x02-\x06]"
)
_NOT_PROSE = re.compile(rb"[\x02-\x06]")
# UTF-16 prose can hold any byte, so in it only the start of a revocation counts as damage.
_UTF16 = re.compile(rb"\A\xff\xfe|\A\xfe\xff|(?:[ -~]\0){8}")
_NOT_UTF16_PROSE = re.compile(_BINARY_START.pattern + rb"[\x20\x28][\x01-\x1c]")

_MARKER = re.compile(r"-----(BEGIN|END) PGP ([A-Z ]{1,30})-----")
_KEY_ARMOUR = ("PUBLIC KEY BLOCK", "PRIVATE KEY BLOCK", "ARMORED FILE")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{48,}")
_DNS_RECORD = re.compile(r"TYPE61 \\# (\d{1,9}) \(([\s0-9a-f]*)")  # as export-dane writes it
_CUT_IN_FIRST_LINE = re.compile(r"\r?\n\r?\n[^\r\n]+")


@dataclass
class Entry:
    key: bytearray = field(default_factory=bytearray)  # empty for a bare revocation certificate
    revocations: list[bytes] = field(default_factory=list)  # each after its subkey, if it has one


class _Packet(NamedTuple):
    tag: int
    start: int
    body: int
    end: int


def unreadable(path: Path, line: int) -> BadInput:
    return BadInput(
        f"{path}: gpg cannot read the key at line {line}",
        tip="Replace it with the output of: gpg --armor --export KEY",
    )


def exports(path: Path) -> Iterator[tuple[int, str | bytes]]:
    """Yield each armoured text or run of binary packets, with the line on which it starts."""
    if not path.is_file():
        raise BadInput(f"there is no KEYS file at {path}", tip="Name it with --keys.")
    data, line, at = read_bytes(path, MAX_MIB), 1, 0
    for start, end in (*_binary_spans(data), (len(data), len(data))):
        not_prose = _NOT_UTF16_PROSE if _UTF16.search(data, at, start) else _NOT_PROSE
        if damage := not_prose.search(data, at, start):
            raise unreadable(path, line + data.count(b"\n", at, damage.start()))
        # Armour is ASCII, so this finds it in any encoding, or mix of them, that `>>` can leave.
        text = data[at:start].replace(b"\0", b"").decode("ascii", "ignore")
        yield from _armour(text, path, line)
        yield from _dns_records(text, path, line)
        line += data.count(b"\n", at, start)
        if end > start:
            yield line, data[start:end]
        line, at = line + data.count(b"\n", start, end), end


def entries(data: bytes) -> list[Entry]:
    """Split packets into keys and revocations. Return [] if `data` holds anything else."""
    packets = list(_packets(data, 0))
    if not packets or packets[-1].end != len(data):
        return []
    found: list[Entry] = []
    key = None
    section, subkey = None, b""  # a signature applies to the last key, subkey or user id before it
    for packet in packets:
        content = data[packet.start : packet.end]
        if packet.tag not in (_SIGNATURE, _TRUST):
            section, subkey = packet.tag, content if packet.tag == _SUBKEY else b""
        if packet.tag == _KEY:
            found.append(key := Entry())
        kind = _kind(data[packet.body : packet.end]) if packet.tag == _SIGNATURE else None
        if kind == _KEY_REVOCATION:
            if not key or section != _KEY:
                found.append(Entry(revocations=[content]))
                continue
            key.revocations.append(content)
        elif kind == _SUBKEY_REVOCATION and key:
            key.revocations.append(subkey + content)
        if not key:
            return []
        key.key += content
    return found


def _kind(signature: bytes) -> bytes:
    return signature[1 if signature[0] >= 4 else 2 :][:1]


def _dns_records(text: str, path: Path, line: int) -> Iterator[tuple[int, bytes]]:
    counted = 0
    for record in _DNS_RECORD.finditer(text):
        line, counted = line + text.count("\n", counted, record.start()), record.start()
        if len(digits := "".join(record[2].split())) != 2 * int(record[1]):
            raise unreadable(path, line)
        yield line, bytes.fromhex(digits)


def _holds_packets(text: str) -> bool:
    """Whether `text` has base64 that starts a packet, or that fills a line (the start may be lost).

    A line whose letters are all of one case does not count: it is a hash or a fingerprint.
    """
    return any(
        _BINARY_START.match(base64.b64decode(run[:12]))
        or (run == line.strip(" \t>#=") and run not in (run.lower(), run.upper()))
        for line in text.splitlines()
        for run in _BASE64.findall(line)[:1]
    )


def _armour(text: str, path: Path, line: int) -> Iterator[tuple[int, str]]:
    """Yield each armoured key, even if its BEGIN or its END line was lost.

    Such a line with no base64 beside it is only a quotation in the prose, and is skipped.
    """
    counted = 0
    for before, after in itertools.pairwise([None, *_MARKER.finditer(text), None]):
        start = before.end() if before else 0
        body = text[start : after.start() if after else None]
        begins = before[2] if before and before[1] == "BEGIN" else None
        ends = after[2] if after and after[1] == "END" else None
        if (kind := begins or ends) not in _KEY_ARMOUR:
            continue
        line, counted = line + text.count("\n", counted, start), start
        if _holds_packets(body):
            if kind == "PRIVATE KEY BLOCK":
                tip = "Remove it. If anyone else has seen this file, revoke that key."
                raise BadInput(f"{path} holds a secret key at line {line}", tip=tip)
            lines = (each.strip(" \t-") for each in body.splitlines() if ":" not in each)
            digits = "\n".join(filter(None, lines))
            yield line, f"-----BEGIN PGP {kind}-----\n\n{digits}\n-----END PGP {kind}-----\n"
        elif not after and _CUT_IN_FIRST_LINE.fullmatch(body):
            raise unreadable(path, line)


def _binary_spans(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield where each binary export starts and ends. Its last packet is a signature or trust."""
    at = 0
    while found := _BINARY_START.search(data, at):
        packets = list(_packets(data, found.start()))
        if ends := [each.end for each in packets if each.tag in (_SIGNATURE, _TRUST)]:
            yield found.start(), ends[-1]
            at = ends[-1]
        else:
            at = packets[-1].end if len(packets) > 1 else found.start() + 1


def _packets(data: bytes, at: int) -> Iterator[_Packet]:
    """Yield packets until one is cut short, or is of a kind that no public key has."""
    while (header := data[at : at + 6].ljust(6, b"\0"))[0] & 0x80:
        if not header[0] & 0x40:  # the old format
            tag, width = header[0] >> 2 & 0x0F, 1 << (header[0] & 3)
            size = int.from_bytes(header[1 : 1 + width])
        elif header[1] < 192:
            tag, width, size = header[0] & 0x3F, 1, header[1]
        elif header[1] < 224:
            tag, width, size = header[0] & 0x3F, 2, (header[1] - 192 << 8) + header[2] + 192
        else:
            tag, width, size = header[0] & 0x3F, 5, int.from_bytes(header[2:])
        packet = _Packet(tag, at, at + 1 + width, at + 1 + width + size)
        if packet.end > len(data):
            return
        versioned = tag in (_SIGNATURE, _KEY, _SUBKEY) and size and data[packet.body] in _VERSIONS
        if not (versioned or tag in (_TRUST, _USER_ID, _PHOTO)):
            return
        yield packet
        at = packet.end
