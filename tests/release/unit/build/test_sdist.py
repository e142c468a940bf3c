import os
import tarfile

import pytest

from support.release import commit, git, one, read_json, release
from support.release.adopter import make_adopter, write_files
from tenure_release.archives.reading import sdist_members, unpack_sdist
from tenure_release.build.sdist import _repack
from tenure_release.errors import CheckFailed


def files_in(sdist):
    return {member.name.partition("/")[2]: content for member, content in sdist_members(sdist)}


def test_sdist_holds_what_git_sees_and_admits_to_changes(demo):
    (demo / ".git/info/exclude").write_text("private.txt\n")
    (demo / "private.txt").touch()
    (demo / "new.txt").touch()
    release("sdist", cwd=demo).assert_ok()
    names = files_in(one(demo, "dist/*.tar.gz")).keys()
    assert names & {"private.txt", "new.txt"} == {"new.txt"}
    assert read_json(one(demo, "dist/evidence/*"))["dirty"]


@pytest.mark.slow
def test_backend_gets_the_version_and_the_files_from_git(tmp_path):
    root, library = make_adopter(tmp_path / "kiln"), write_files(tmp_path / "lib", {"lib.c": ""})
    commit(library)
    git(root, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "vendor")
    write_files(root, {"MANIFEST.in": "graft vendor\n", "only git lists.txt": ""})
    commit(root)
    git(root, "tag", "v1.3")
    git(root, "tag", "-am", "Manifest SHA-256: 00", "v1.3-rc1")
    release("sdist", cwd=root).assert_ok()
    files = files_in(root / "dist/acme_kiln-1.3.tar.gz")
    assert {"vendor/lib.c", "only git lists.txt"} <= files.keys()
    assert not read_json(one(root, "dist/evidence/*"))["dirty"]
    assert git(root, "status", "--porcelain") == ""  # no egg-info, and dist/ ignores itself


def made_by_a_backend(folder, links, stamp=0):
    source = write_files(folder / "Acme.Kiln-1.0", {"LICENSE": "text", "data/a": "1"})
    (source / "data/a").chmod(0o700)
    os.utime(source / "LICENSE", (stamp, stamp))
    for name, target in links.items():
        (source / name).symlink_to(target)
    with tarfile.open(folder / "Acme.Kiln-1.0.tar.gz", "w:gz") as sdist:
        sdist.add(source, source.name)
    return folder / "Acme.Kiln-1.0.tar.gz"


def test_sdist_gets_a_normalized_name_fixed_dates_and_copies_for_links(tmp_path):
    links = {"data/LICENSE": "../LICENSE", "alias": "data"}
    first, second = (
        _repack(made_by_a_backend(tmp_path / name, links, stamp), tmp_path / name / "out")
        for name, stamp in (("first", 10**9), ("second", 2 * 10**9))
    )
    assert (first.name, first.read_bytes()) == ("acme_kiln-1.0.tar.gz", second.read_bytes())
    copies = {"a": b"1", "LICENSE": b"text"}
    assert files_in(first) == {"LICENSE": b"text"} | {
        f"{folder}/{name}": text for folder in ("data", "alias") for name, text in copies.items()
    }
    assert os.access(unpack_sdist(first, tmp_path) / "alias/a", os.X_OK)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("../../outside", "not in the sdist"),
        ("absent", "not in the sdist"),
        (".", "back to itself"),
    ],
)
def test_link_that_cannot_become_a_copy_is_named(tmp_path, target, cause):
    with pytest.raises(CheckFailed, match=f"data/link is a link to .*{cause}"):
        _repack(made_by_a_backend(tmp_path, {"data/link": target}), tmp_path / "out")
