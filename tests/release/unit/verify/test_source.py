"""An sdist may hold only what its commit holds, and what packaging tools make of that."""

import hashlib
import io
import tarfile

import pytest

from support.release import commit, git
from support.release.wheelhouse import write_files
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.settings.policy import Policy
from tenure_release.verify.commit import Commit
from tenure_release.verify.source import compare_source, source_differences

PYPROJECT = """\
[project]
name = "kiln"
dynamic = ["version"]
dependencies = ["NumPy >= 2"]
optional-dependencies.plot = ["matplotlib"]
scripts.Kiln = "kiln:main"

[tool.setuptools_scm]
version_file = "src/kiln/_version.py"
"""
FILES = {
    "pyproject.toml": PYPROJECT,
    "setup.cfg": "# Lint\n[flake8]\nignore =\n    E1\n    E2\n",
    "src/kiln/__init__.py": "def main():\n    pass\n",
    "tests/payload.py": "def run(): ...\n",
}
METADATA = "Metadata-Version: 2.4\nName: kiln\nVersion: 1.0\nRequires-Dist: numpy>=2\n"
EGG = "src/kiln.egg-info"
WRITTEN = {
    "PKG-INFO": METADATA + 'Requires-Dist: matplotlib; extra == "plot"\n\nWords.\n',
    "setup.cfg": "[flake8]\nignore = \n\tE1\n\tE2\n\n[egg_info]\ntag_build = \ntag_date = 0\n\n",
    "src/kiln/_version.py": "from typing import Tuple\nparts: Tuple[int | str, ...] = (1, 0)\n",
    f"{EGG}/PKG-INFO": METADATA,
    f"{EGG}/SOURCES.txt": "./setup.cfg\nPKG-INFO\n",
    f"{EGG}/dependency_links.txt": "\n",
    f"{EGG}/entry_points.txt": "[console_scripts]\nKiln = kiln:main\n",
    f"{EGG}/requires.txt": "numpy>=2\n\n[plot]\nmatplotlib\n",
    f"{EGG}/top_level.txt": "kiln\n",
}


def repository(root, files, *options):
    git(write_files(root, files), "init", "-q", *options)
    commit(root)
    return root


def head(root):
    return git(root, "rev-parse", "HEAD").strip()


@pytest.fixture(scope="module")
def kiln(tmp_path_factory):
    return repository(tmp_path_factory.mktemp("kiln"), FILES)


@pytest.fixture
def pack(tmp_path):
    def pack(files, mode=0o644):
        sdist = tmp_path / "kiln-1.0.tar.gz"
        with tarfile.open(sdist, "w:gz") as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(name[1:] if name[0] == "/" else f"kiln-1.0/{name}")
                member.size, member.mode = len(text.encode()), mode
                archive.addfile(member, io.BytesIO(text.encode()))
        return sdist

    return pack


@pytest.fixture
def findings(pack):
    def findings(clone, files, *, generated=(), at=None, **options):
        sdist = pack(files, **options)
        return source_differences(sdist, clone, at or head(clone), Policy(generated=generated))

    return findings


def test_changed_and_added_files_are_named(kiln, findings):
    assert findings(kiln, FILES) == []
    assert findings(kiln, FILES | {"src/kiln/__init__.py": "", "m4/build-to-host.m4": ""}) == [
        "src/kiln/__init__.py differs from the commit",
        "m4/build-to-host.m4 is not in the commit",
    ]


def test_what_is_let_through_is_listed_with_the_reason(kiln, pack, tmp_path):
    sdist = pack(FILES | WRITTEN | {"src/kiln/fast.c": "", "tests/payload.py": ""})
    policy = Policy(generated=("src/*.c", "tests/payload.py"))
    result = compare_source(sdist, Commit(kiln, head(kiln), tmp_path), policy)
    assert (result.findings, result.identical, result.unconfirmed) == ([], 2, set())
    assert {reason.split()[0]: sorted(names) for reason, names in result.allowed.items()} == {
        "as": sorted(WRITTEN),
        "added,": ["src/kiln/fast.c"],
        "changed,": ["tests/payload.py"],
    }


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("PKG-INFO", METADATA + "Requires-Dist: evil\n", "requires evil"),
        ("PKG-INFO", METADATA + "requires-dist: numpy @ https://example.org/n.whl\n", "requires"),
        ("PKG-INFO", METADATA + "Requires-Dist: matplotlib\n", "requires matplotlib"),
        ("PKG-INFO", METADATA + "Requires-Dist: !\n", "cannot be read"),
        (f"{EGG}/PKG-INFO", METADATA + 'Requires-Dist: evil; extra == "plot"\n', "requires evil"),
        (f"{EGG}/requires.txt", '[:python_version > "3"]\nmatplotlib\n', "requires matplotlib"),
        (f"{EGG}/entry_points.txt", "[console_scripts]\nKiln = tests.payload:run\n", "entry point"),
        (f"{EGG}/entry_points.txt", "[distutils.commands]\nbuild = kiln:main\n", "entry point"),
        (f"{EGG}/entry_points.txt", "[DEFAULT]\nbuild = kiln:main\n", "entry point"),
        (f"{EGG}/dependency_links.txt", "https://example.org/\n", "is not empty"),
        (f"{EGG}/SOURCES.txt", "import os\n", "no file of the sdist"),
        (f"{EGG}/top_level.txt", "import os\n", "more than the names"),
        (f"{EGG}/scm_version.json", "import os\n", "cannot be read"),
        (f"{EGG}/hook.py", "", "is not in the commit"),
        ("setuptools.egg-info/PKG-INFO", METADATA, "is not in the commit"),
        ("src/PKG-INFO", METADATA, "is not in the commit"),
        (
            "setup.cfg",
            WRITTEN["setup.cfg"] + "[options]\nsetup_requires = evil\n",
            "setup_requires",
        ),
        ("setup.cfg", WRITTEN["setup.cfg"] + "egg_base = tests\n", "egg_info.egg_base"),
        ("setup.cfg", WRITTEN["setup.cfg"] + "[DEFAULT]\nlibraries = evil\n", "DEFAULT.libraries"),
        ("setup.cfg", WRITTEN["setup.cfg"].replace("= 0", "= $(evil)"), "egg_info.tag_date"),
        ("setup.cfg", "[egg_info]\ntag_build =\n", "flake8.ignore"),
        ("pyproject.toml", PYPROJECT + "[build-system]\nrequires = ['evil']\n", "build-system"),
        ("src/kiln/_version.py", "version = '1.0'\nimport tests.payload\n", "holds code"),
        ("src/kiln/_version.py", "if True:\n    version = exec('')\n", "holds code"),
        ("src/kiln/_version.py", "# coding: utf-7\n#+AAo-import os\n", "holds code"),
        ("src/kiln/_version.py", "__builtins__['print'] = exec\n", "holds code"),
        ("src/kiln/version.py", "version = '1.0'\n", "is not in the commit"),
    ],
)
def test_nothing_hides_in_what_packaging_tools_write(kiln, findings, name, text, cause):
    (finding,) = findings(kiln, FILES | WRITTEN | {name: text})
    assert finding.startswith(f"{name} ")
    assert cause in finding


def test_what_setup_py_computes_must_be_mentioned_and_stays_unconfirmed(tmp_path, pack, findings):
    files = {"setup.py": "setup(install_requires=['NumPy'], entry_points=['Kiln=kiln:main'])"}
    clone = repository(tmp_path / "clone", files)
    files |= {name: WRITTEN[name] for name in (f"{EGG}/PKG-INFO", f"{EGG}/entry_points.txt")}
    result = compare_source(pack(files), Commit(clone, head(clone), tmp_path), Policy())
    assert (result.findings, result.unconfirmed) == ([], {"numpy", "kiln:main"})
    planted = {
        "PKG-INFO": METADATA + "Requires-Dist: num\n",
        f"{EGG}/entry_points.txt": "[distutils.commands]\nKiln = kiln:main\n",
    }
    assert {line.split()[0] for line in findings(clone, files | planted)} == set(planted)


def test_settings_that_a_backend_rewrites_are_compared_by_value(tmp_path, findings):
    files = FILES | {"Cargo.toml": "[workspace]\nmembers = ['py', 'fuzz'] # all\n"}
    rewritten = {
        "Cargo.toml": '[workspace]\nmembers = ["py"]\n',
        "pyproject.toml": PYPROJECT.replace('dynamic = ["version"]', 'version = "1.0"'),
    }
    crate = "[[package]]\nname = '{}'\nversion = '1'\nchecksum = '{}'\n".format
    files["Cargo.lock"] = crate("pyo3", "aa") + crate("fuzzer", "bb")
    clone = repository(tmp_path / "clone", files)
    assert findings(clone, files | rewritten | {"Cargo.lock": crate("pyo3", "aa")}) == []
    assert findings(clone, files | {"Cargo.lock": crate("pyo3", "bb")}) == [
        "Cargo.lock locks pyo3 1 otherwise than the commit does"
    ]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("./src//kiln/__init__.py", "is in the sdist twice"),
        ("src/KILN/__init__.py", "would replace src/kiln/__init__.py"),
        ("src\\kiln\\__init__.py.", "would replace src/kiln/__init__.py"),
        ("/other-1.0/setup.py", "is outside the sdist's folder"),
    ],
)
def test_no_pattern_excuses_a_member_that_replaces_another(kiln, findings, name, cause):
    (finding,) = findings(kiln, FILES | {name: "evil"}, generated=("*",))
    assert cause in finding


def test_file_may_lose_its_executable_bit_but_not_gain_one(tmp_path, findings):
    files = {"run.sh": "", "hook": "", "make.bat": ""}
    clone = repository(tmp_path / "clone", files)
    (clone / "run.sh").chmod(0o755)
    commit(clone)
    assert findings(clone, files) == []
    assert findings(clone, files, mode=0o755) == ["hook is executable, and is not so in the commit"]


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_only_the_commits_objects_count(tmp_path, findings, algorithm):
    clone = repository(tmp_path / "a clone", {"é.py": "good"}, f"--object-format={algorithm}")
    good = head(clone)
    git(tmp_path, "clone", "-q", "--bare", clone, "bare.git")
    git(clone, "replace", good, head(repository(clone, {"é.py": "evil"})))
    for each in clone, tmp_path / "bare.git":
        assert findings(each, {"é.py": "good"}, at=good) == []
        assert findings(each, {"é.py": "evil"}, at=good) == ["é.py differs from the commit"]


def test_links_in_git_stand_for_what_they_point_to(tmp_path, findings):
    clone = repository(tmp_path / "clone", {"LICENSE": "text", "lib/a.c": "code"})
    (tmp_path / "secret").write_text("secret")
    links = {"lib/LICENSE": "../LICENSE", "alias": "lib", "out": "../secret", "loop": "loop"}
    for name, target in links.items():
        (clone / name).symlink_to(target)
    commit(clone)
    files = {"alias/a.c": "code", "alias/LICENSE": "text", "out": "secret", "loop": "loop"}
    assert findings(clone, files) == ["out is not in the commit", "loop is not in the commit"]


def test_line_ends_may_differ_only_as_a_checkout_makes_them(tmp_path, findings):
    names = ("a.py", "mixed.py", "always.bat", "never.sh", "data.bin")
    attributes = "*.bat eol=crlf\n*.sh eol=lf\n*.bin -text\n"
    files = dict.fromkeys(names, "one\ntwo\n") | {".gitattributes": attributes}
    on_windows = dict.fromkeys(names, "one\r\ntwo\r\n") | {"mixed.py": "one\r\ntwo\n"}
    found = findings(repository(tmp_path / "clone", files), on_windows)
    assert [line.split()[0] for line in found] == ["mixed.py", "never.sh", "data.bin"]


def test_placeholder_of_git_archive_is_filled_with_no_code(tmp_path, findings):
    files = dict.fromkeys(("a.py", "b.py", "unmarked.py"), 'refs = "$Format:%d$"\n')
    clone = repository(tmp_path / "clone", files | {".gitattributes": "?.py export-subst\n"})
    with tarfile.open(fileobj=io.BytesIO(git(clone, "archive", "HEAD").encode())) as archive:
        filled = archive.extractfile("a.py").read().decode()
    assert "HEAD" in filled
    exported = {"a.py": filled, "b.py": 'refs = "" + evil() + ""\n', "unmarked.py": filled}
    assert [line.split()[0] for line in findings(clone, exported)] == ["b.py", "unmarked.py"]


def test_file_in_git_lfs_is_compared_with_its_pointer(tmp_path, findings):
    sha256 = hashlib.sha256(b"big").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256}\nsize 3\n"
    clone = repository(tmp_path / "clone", {"data": pointer})
    assert findings(clone, {"data": "big"}) == []
    assert findings(clone, {"data": "bug"}) == ["data differs from the commit"]


def test_submodules_are_compared_at_the_commits_that_their_parents_name(tmp_path, findings):
    local = ("-c", "protocol.file.allow=always")
    inner = repository(tmp_path / "inner", {"inner.c": "old"})
    for name, child in ("outer", inner), ("top", tmp_path / "outer"):
        parent = repository(tmp_path / name, {f"{name}.c": "old"})
        git(parent, *local, "submodule", "add", "-q", "--name", "a.name", child, "deps/lib")
        commit(parent)
    repository(inner, {"inner.c": "new"})
    files = {"top.c": "old", "deps/lib/outer.c": "old", "deps/lib/deps/lib/inner.c": "old"}
    git(tmp_path, "clone", "-q", "top", "clone")
    clone = tmp_path / "clone"

    assert findings(clone, {"top.c": "old"}) == []
    with pytest.raises(BadInput, match="of the submodule deps/lib"):
        findings(clone, files)
    assert findings(clone, files | {"top.c": "new"}) == ["top.c differs from the commit"]

    git(clone, *local, "submodule", "update", "-q", "--init", "--recursive")
    assert findings(clone, files) == []
    git(clone, "submodule", "deinit", "-q", "--all")
    assert len(findings(clone, dict.fromkeys(files, "new"))) == len(files)


def test_clone_without_the_commit_is_no_finding(kiln, findings, tmp_path):
    with pytest.raises(BadInput, match="does not have commit"):
        findings(kiln, FILES, at="1" * 40)
    with pytest.raises(BadInput, match="as a git clone"):
        findings(tmp_path / "absent", FILES, at=head(kiln))


@pytest.mark.parametrize("name", ["HEAD", "--help", "abc1234"])
def test_commit_must_be_named_by_its_full_id(kiln, findings, name):
    with pytest.raises(CheckFailed, match="not the full id"):
        findings(kiln, FILES, at=name)
