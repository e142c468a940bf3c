import tarfile

from support.release import one, read_json, release


def test_sdist_holds_what_git_sees_and_admits_to_changes(demo):
    (demo / ".git/info/exclude").write_text("private.txt\n")
    (demo / "private.txt").touch()
    (demo / "new.txt").touch()
    release("sdist", cwd=demo).assert_ok()
    with tarfile.open(one(demo, "dist/*.tar.gz")) as sdist:
        names = {name.split("/", 1)[1] for name in sdist.getnames()}
    assert names & {"private.txt", "new.txt"} == {"new.txt"}
    assert read_json(one(demo, "dist/evidence/*"))["dirty"]
