"""An sdist that lacks its wheel's source is found."""

import tarfile

from support.release.wheels import assert_only, findings


def test_sdist_that_cannot_build_its_wheel(wheel, library, tmp_path):
    def sdist(*names):
        with tarfile.open(tmp_path / "thing-1.0.tar.gz", "w:gz") as archive:
            for name in names:
                archive.addfile(tarfile.TarInfo(f"thing-1.0/{name}"))
        return tmp_path / "thing-1.0.tar.gz"

    built = wheel({"a.so": library(), "b.py": ""})
    assert findings([built], sdist=sdist("pyproject.toml", "src/a.c", "src/b.py")) == [{}]
    assert_only("error sdist", "cannot build a.so", broken=built, sdist=sdist("setup.py", "b.py"))
    (found,) = findings([built], sdist=sdist("a.c"))
    assert ("pyproject" in found["error sdist"], "b.py" in found["warning sdist"]) == (True, True)
