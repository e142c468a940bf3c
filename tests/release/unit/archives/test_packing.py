import zipfile

import pytest

from support.release import wheels
from tenure_release.archives.differences import differences
from tenure_release.archives.packing import repack_wheel


@pytest.mark.slow
def test_packing_forgets_order_times_and_compression_but_not_programs(tmp_path):
    packed = []
    for number, names in enumerate([("b/é,x", "a"), ("a", "b/é,x")]):
        (folder := tmp_path / str(number)).mkdir()
        wheel = wheels.pack(folder, dict.fromkeys(names, "text"), tag="any")
        with zipfile.ZipFile(wheel, "a", number * zipfile.ZIP_DEFLATED) as archive:
            program = zipfile.ZipInfo("run", (2001 + number, 1, 1, 0, 0, 0))
            program.external_attr = (0o700, 0o775)[number] << 16
            archive.writestr(program, "#!/bin/sh")
        packed.append(repack_wheel(wheel, folder / "out", metadata={"more": b""}))
    assert (differences(*packed), wheels.findings(packed[:1])) == ([], [{}])
    with zipfile.ZipFile(packed[0]) as archive:
        modes = [(each.filename, each.external_attr >> 16) for each in archive.infolist()]
    assert modes[:3] == [("a", 0o100644), ("b/é,x", 0o100644), ("run", 0o100755)]
