"""A build replaces only the files that an earlier build made."""

import pytest

from support.release import release
from tenure_release.build import deliver, require_own
from tenure_release.errors import BadInput
from tenure_release.evidence.results import PREBUILT, BuildEvidence, SourceEvidence, save_evidence
from tenure_release.system.files import digest

SDIST, WHEEL = "kiln-1.0.tar.gz", "kiln-1.0-{}-none-win_amd64.whl".format


def build_in(folder, *pythons, engine="host"):
    folder.mkdir()
    (folder / SDIST).write_text(folder.name)
    source = digest(folder / SDIST)
    save_evidence(folder, SourceEvidence(SDIST, source, None, True))
    for wheel in (folder / WHEEL(python) for python in pythons):
        wheel.write_text(str(wheel))
        save_evidence(folder, BuildEvidence(wheel.name, digest(wheel), source, engine, "", {}))
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*.*")}


def test_earlier_build_is_replaced_and_other_files_stay(tmp_path):
    out, others = tmp_path / "dist", {"kiln-0.9.tar.gz": b"old", "notes.whl": b"mine"}
    deliver(build_in(tmp_path / "first", "cp311", "cp312"), out)
    for name, content in others.items():
        (out / name).write_bytes(content)
    second = build_in(tmp_path / "second", "cp312")
    require_own(second / SDIST, out)
    assert deliver(second, out) == [out / WHEEL("cp312"), out / SDIST]
    assert contents(out) == contents(second) | others


@pytest.mark.parametrize("name", [SDIST, WHEEL("cp311")])
def test_file_that_was_built_elsewhere_is_never_overwritten(tmp_path, name):
    work, out = build_in(tmp_path / "work", "cp311"), build_in(tmp_path / "dist", "cp311")
    (out / name).write_text("from CI")
    before = contents(out)
    with pytest.raises(BadInput, match=f"holds {name}, which tenure-release did not build"):
        deliver(work, out)
    assert contents(out) == before


def test_other_systems_wheels_are_noticed_before_any_is_built(tmp_path):
    out = build_in(tmp_path / "wheelhouse", "pp311", engine=PREBUILT)
    (out / "Kiln-1.0.tar.gz").write_text("from CI")
    with pytest.raises(BadInput, match=f"Kiln-1.0.tar.gz, {WHEEL('pp311')}"):
        require_own(tmp_path / SDIST, out)


@pytest.mark.parametrize("command", ["build", "sdist"])
def test_commands_leave_a_wheelhouse_as_it_is(demo, tmp_path, command):
    (out := tmp_path / "wheelhouse").mkdir()
    (sdist := out / "tenure_demo-1.0.tar.gz").write_text("from CI")
    release(command, "--dist", out, cwd=demo).assert_refused(2, sdist.name, "rc --from")
    assert (list(out.iterdir()), sdist.read_text()) == ([sdist], "from CI")
