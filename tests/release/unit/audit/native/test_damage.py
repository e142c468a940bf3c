"""A damaged native file of any format is reported, and never ends in a traceback."""

import contextlib
import random

import pytest

from support.release.wheels import BARE, LINUX, MAC_ARM, WINDOWS, assert_findings, universal
from tenure_release.audit.native import DamagedBinary, read_binaries

SYSTEMS = [
    (LINUX, "manylinux_2_28_x86_64", "a.so"),
    (MAC_ARM, "macosx_11_0_arm64", "a.dylib"),
    (WINDOWS, "win_amd64", "a.dll"),
]


@pytest.mark.parametrize("target", [LINUX, MAC_ARM, WINDOWS])
def test_changed_bytes_never_end_in_a_traceback(library, tmp_path, target):
    valid, rng, read = library(BARE, target=target), random.Random(0), 0
    used = [at for at, byte in enumerate(valid) if byte and at >= 4]
    for _ in range(100):
        damaged = bytearray(valid)
        for at in rng.sample(used, 6):
            damaged[at] = rng.choice([0, 1, 127, 255])
        (tmp_path / "copy").write_bytes(damaged)
        with contextlib.suppress(DamagedBinary):
            read += bool(read_binaries(tmp_path / "copy", "a.so"))
    assert 0 < read < 100


@pytest.mark.parametrize(("target", "tag", "name"), SYSTEMS)
def test_file_that_is_cut_short(wheel, library, target, tag, name):
    whole = library(BARE, target=target)
    assert_findings(
        [wheel({name: whole}, tag=tag)],
        [wheel({name: whole[:-100]}, tag=tag), f"error unloadable: {name} is damaged"],
        [wheel({f"thing/tests/{name}": whole[:-100]}, tag=tag), "warning unloadable: is damaged"],
    )


def test_file_that_only_starts_like_native_code_is_data(wheel):
    files = {
        "A.class": b"\xca\xfe\xba\xbe\0\0\0\x34" + bytes(99),
        "libstatic.a": universal(b"!<arch>\n" + bytes(99)),
        "countries.txt": "MZ Mozambique",
    }
    assert_findings([wheel(files, tag="any")])
