import random

from elftools.common.exceptions import ELFError

from support.release.wheels import LOOP
from tenure_release.audit.binaries import read_binary


def test_damaged_native_file_never_ends_in_a_traceback(library, tmp_path):
    valid, rng, refused = library(LOOP, "-Wl,-rpath,$ORIGIN"), random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(valid)
        for _ in range(8):
            damaged[rng.randrange(4, len(valid))] = rng.choice([0, 1, 127, 255])
        (tmp_path / "a.so").write_bytes(damaged)
        try:
            read_binary(tmp_path / "a.so", "a.so")
        except ELFError:
            refused += 1
    assert 0 < refused < 300
