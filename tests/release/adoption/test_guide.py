"""The guide "Release your own project", followed with the real files of real projects."""

import io
import shutil
import subprocess
import tarfile

from support.release import git, one, read_json, release
from support.release.guide import PAGE, VARIABLES
from support.release.indexes import pypiserver
from support.release.real_projects import WHEELS
from support.release.signing import edit_distribution, sign_again
from support.release.voting import hold_vote
from tenure_release.rehearsal.vote import write_roster
from tenure_release.settings.policy import VoteRules
from tenure_release.system.files import digest


def hashes(folder):
    return {file.name: digest(file) for file in folder.iterdir()}


def set_up(guide, root):
    guide.run("tenure-release init", root).assert_ok()
    write_roster(root / "release/voters.toml", VoteRules())
    guide.run("git commit", root).assert_ok()


def stage_and_verify(guide, root, voter):
    candidate = one(root / "dist/rc", "*-rc1")
    guide.run("svn import", root).assert_ok()
    guide.run("git push", root).assert_ok()
    guide.variables["sha256"] = digest(candidate / "manifest.json")
    voter.mkdir()
    return guide.run("tenure-release verify", voter)


def test_from_init_to_pip_install(tmp_path, project, published, root, guide):
    assert f"{project.name} {project.version}" in PAGE.lower()
    assert len(hashes(published)) == len(WHEELS) + 1
    upstream = git(root, "rev-parse", "HEAD").strip()
    set_up(guide, root)
    added = git(root, "diff", "--name-status", upstream, "HEAD").splitlines()
    assert added == [f"A\trelease/{name}" for name in ("KEYS", "policy.toml", "voters.toml")]

    guide.run("tenure-release rc", root).assert_ok()
    assert hashes(root / "wheelhouse") == hashes(published)
    candidate = root / f"dist/rc/{project.version}-rc1"
    files = read_json(candidate / "manifest.json")["distributions"]
    tested = [each["file"] for each in files if each["tested_on"]]
    assert tested
    assert all("manylinux" in name for name in tested)
    assert not any(each["reproducible"] for each in files if each["kind"] != "sdist")

    verified = stage_and_verify(guide, root, tmp_path / "voter").assert_ok()
    checked, not_checked = verified.stdout.split("Not checked:")
    assert ("commit" in checked, "win_amd64" in not_checked) == (True, True)

    thread = hold_vote(candidate, voters=3).replace(tmp_path / "thread.mbox")
    with pypiserver(tmp_path / "index") as url:
        guide.variables.update(upload=url, index=f"{url}simple/")
        guide.run("tenure-release publish", root).assert_ok()
        assert hashes(tmp_path / "index/packages") == hashes(published)
        guide.run("svn move", root).assert_ok()
        # pip must have no other place to find the project in.
        guide.variables.update(
            PIP_FIND_LINKS=tmp_path / "voter", PIP_EXTRA_INDEX_URL=f"{url}simple/"
        )
        guide.variables.update(PIP_REPORT=tmp_path / "pip.json")
        guide.run("pip install", root).assert_ok()

        options = ("--keys", root / "release/KEYS", "--thread", thread, "--repository-url", url)
        again = release("publish", tmp_path / "voter/candidate", *options).assert_ok()
        assert again.stdout.count("was there, compared") == len(files)

    (installed,) = (each["download_info"] for each in read_json(tmp_path / "pip.json")["install"])
    assert installed["url"].startswith(url)
    assert installed["url"].rpartition("/")[2] in tested
    subprocess.check_call([tmp_path / "released/bin/python", "-c", project.example])
    assert (guide.not_run, VARIABLES - guide.variables.keys()) == ([], set())


def plant(sdist, changed, added):
    """Change one file of the sdist, and add another."""
    with tarfile.open(sdist) as old:
        files = {each.name: old.extractfile(each).read() for each in old if each.isfile()}
    top = sdist.name.removesuffix(".tar.gz")
    files[f"{top}/{changed}"] += b"/* planted */\n"
    files[f"{top}/{added}"] = b"dnl planted\n"
    with tarfile.open(sdist, "w:gz") as new:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            new.addfile(member, io.BytesIO(content))


def test_changed_and_added_files_are_named_by_rc_and_by_verify(
    tmp_path, project, published, root, guide, manager
):
    set_up(guide, root)
    plant(planted := one(root / "wheelhouse", "*.tar.gz"), project.c_file, "m4/host.m4")
    findings = f"{project.c_file} differs from the commit", "m4/host.m4 is not in the commit"
    guide.run("tenure-release rc", root).assert_refused(1, *findings)
    assert not list(root.glob("dist/rc/*"))

    # A dishonest release manager would go round that check, and sign the files by hand.
    planted = (root / "wheelhouse").rename(tmp_path / "planted") / planted.name
    options = ("--from", published, "--number=1", "--base-url=https://example.org/", "--no-matrix")
    release("rc", *options, cwd=root, GNUPGHOME=manager[0].home).assert_ok()
    candidate = one(root, "dist/rc/*-rc1")
    shutil.copy(planted, candidate)
    edit_distribution(candidate, planted.name, size=planted.stat().st_size)
    sign_again(candidate, manager)
    release("verify", candidate, "--keys", root / "release/KEYS", "--quick").assert_ok()
    stage_and_verify(guide, root, tmp_path / "voter").assert_refused(1, *findings)
