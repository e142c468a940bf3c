"""Reads one commit's files from the objects of a clone.

The clone's working tree, settings, filters and replacement refs play no part, so every clone that
has the commit gives the same answers.
"""

import hashlib
import os
import posixpath
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tenure_release.errors import CheckFailed, MachineFault
from tenure_release.system import process
from tenure_release.system.files import digest

_EXECUTABLE, _LINK, _SUBMODULE = "100755", "120000", "160000"
_ALGORITHMS = {40: "sha1", 64: "sha256"}  # by the length of an object's id
_MAX_LINKS = 40  # on the way to one file, as in Linux


def _git(
    folder: Path, *arguments: str, stdin: bytes = b"", variables: dict[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run git with the user's settings, or with only `variables`. Unlike `process.run`, this keeps
    the output as bytes."""
    dropped = "GIT_" if variables else "GIT_(?!CONFIG)"  # such as GIT_DIR, which a hook has
    env = {name: value for name, value in os.environ.items() if not re.match(dropped, name)}
    command = [process.require("git"), "-C", str(folder), *arguments]
    return subprocess.run(
        command, input=stdin, env=env | (variables or {}), capture_output=True, check=False
    )


def _text(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def _complaint(result: subprocess.CompletedProcess[bytes]) -> str:
    return result.stderr.decode(errors="replace").strip()


def _git_path(clone: Path, name: str) -> Path:
    """Return a path in the clone's .git folder, wherever that is."""
    result = _git(clone, "rev-parse", "--git-path", name)
    if result.returncode:
        raise MachineFault(
            f"cannot read {clone} as a git clone: {_complaint(result)}",
            tip="Name a clone of the project's repository.",
        )
    return clone.absolute() / _text(result.stdout).rstrip("\n")


class _Repository:
    """An empty repository in `work` that borrows another's objects, to read one commit."""

    def __init__(self, objects: Path, commit: str, work: Path) -> None:
        self.commit, self._objects = commit, objects
        self.folder = Path(tempfile.mkdtemp(dir=work))
        self._variables = dict.fromkeys(("HOME", "XDG_CONFIG_HOME"), str(self.folder))
        self._variables |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
        self.run("init", "--template=", f"--object-format={_ALGORITHMS[len(commit)]}")
        self._variables["GIT_OBJECT_DIRECTORY"] = str(objects)

    def has_commit(self) -> bool:
        return self.attempt("cat-file", "-t", self.commit) == b"commit\n"

    def attempt(self, *arguments: str) -> bytes:
        return _git(self.folder, *arguments, variables=self._variables).stdout

    def run(self, *arguments: str, paths: Iterable[str] = (), ok: tuple[int, ...] = (0,)) -> bytes:
        stdin = "".join(f"{path}\0" for path in paths).encode(errors="surrogateescape")
        result = _git(self.folder, *arguments, stdin=stdin, variables=self._variables)
        # A file whose object is absent is only a complaint to some of git's commands.
        if result.returncode not in ok or b"error:" in result.stderr:
            raise MachineFault(
                f"git cannot read commit {self.commit} in {self._objects}: {_complaint(result)}",
                tip="Use a complete clone, made without --filter.",
            )
        return result.stdout

    def rows(self, *arguments: str, paths: Iterable[str] = ()) -> list[str]:
        return _text(self.run(*arguments, paths=paths)).split("\0")[:-1]


@dataclass(frozen=True)
class Blob:
    """A file in a commit."""

    repository: _Repository
    path: str  # in that repository, which may be a submodule
    mode: str
    id: str

    @property
    def executable(self) -> bool:
        return self.mode == _EXECUTABLE

    def read(self) -> bytes:
        return self.repository.run("cat-file", "blob", self.id)

    def holds(self, content: bytes) -> bool:
        """Whether git stores this content, or a Git LFS pointer to it."""
        if self._has_id_of(content):
            return True
        pointer = (
            "version https://git-lfs.github.com/spec/v1\n"
            f"oid sha256:{hashlib.sha256(content).hexdigest()}\nsize {len(content)}\n"
        )
        return self._has_id_of(pointer.encode())

    def _has_id_of(self, content: bytes) -> bool:
        hashed = hashlib.new(_ALGORITHMS[len(self.id)], b"blob %d\0" % len(content))
        hashed.update(content)
        return hashed.hexdigest() == self.id


@dataclass
class Conversions:
    """What git can make of a file as it leaves the repository, by the commit's .gitattributes."""

    checkouts: set[str] = field(default_factory=set)  # the SHA-256 on Unix, and on Windows
    export_subst: bool = False  # whether `git archive` fills in its $Format:...$ placeholders


def conversions(blobs: Iterable[Blob]) -> dict[Blob, Conversions]:
    found = {blob: Conversions() for blob in blobs}
    by_repository: dict[_Repository, dict[str, Conversions]] = defaultdict(dict)
    for blob, each in found.items():
        by_repository[blob.repository][blob.path] = each
    for repository, files in by_repository.items():
        # No file is written under its own name, so a name that Windows reserves does no harm.
        repository.run("-c", "core.protectNTFS=false", "read-tree", repository.commit)
        for autocrlf in "input", "true":
            command = ("-c", f"core.autocrlf={autocrlf}", "checkout-index", "--temp")
            for row in repository.rows(*command, "-z", "--stdin", paths=files):
                copy, path = row.split("\t", 1)
                files[path].checkouts.add(digest(repository.folder / copy))
        command = ("check-attr", "--cached", "export-subst", "--stdin")
        rows = repository.rows(*command, "-z", paths=files)
        for path, value in zip(rows[::3], rows[2::3], strict=True):
            files[path].export_subst = value == "set"
    return found


class Commit:
    """A commit's files, with those of its submodules. `work` is a scratch folder."""

    def __init__(self, clone: Path, commit: str, work: Path) -> None:
        if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit):
            raise CheckFailed(f"{commit!r} is not the full id of a commit")
        self.id, self._clone, self._work = commit, clone, work
        self._top = _Repository(_git_path(clone, "objects"), commit, work)
        if not self._top.has_commit():
            raise MachineFault(
                f"{clone} does not have commit {commit}",
                tip="Run `git fetch --tags` there. If the commit is still absent, ask the release "
                "manager to push it.",
            )
        self._files: dict[str, Blob] = {}
        self._links: dict[str, str] = {}
        self._modules = {self._top: _git_path(clone, "modules")}  # where submodules are kept
        self._add_files(self._top, "")

    def find(self, path: str) -> Blob | None:
        """Return the file that a checkout has at `path`, following symbolic links."""
        for _ in range(_MAX_LINKS):
            for name in _prefixes(path):
                blob = self._files.get(name)
                if blob and blob.mode == _SUBMODULE:
                    self._add_files(self._submodule(name, blob), f"{name}/")
                    del self._files[name]
                elif blob and blob.mode == _LINK:
                    if name not in self._links:
                        self._links[name] = _text(blob.read())
                    target = posixpath.join(posixpath.dirname(name), self._links[name])
                    path = posixpath.normpath(target + path.removeprefix(name))
                    break
            else:
                return self._files.get(path)
        return None

    def mentions(self, text: str) -> bool:
        """Whether a text file has the words of `text` in a row, whatever their case."""
        words = "[^[:alnum:]]+".join(re.findall(r"[^\W_]+", text))
        search = ("grep", "-l", "-i", "-I", "-w", "-E", "-e", words, self.id)
        return bool(words and self._top.run(*search, ok=(0, 1)))

    def is_on_a_branch(self) -> bool:
        branches = ("--count=1", "--contains", self.id, "refs/heads", "refs/remotes")
        return bool(_git(self._clone, "for-each-ref", *branches).stdout)

    def _add_files(self, repository: _Repository, prefix: str) -> None:
        for row in repository.rows("ls-tree", "-r", "-z", repository.commit):
            details, path = row.split("\t", 1)
            mode, _, object_id = details.split()
            self._files[prefix + path] = Blob(repository, path, mode, object_id)

    def _submodule(self, path: str, entry: Blob) -> _Repository:
        """Its objects are under the parent's .git folder, or else where it is checked out."""
        parent = entry.repository
        settings = parent.attempt("config", "-z", "--list", f"--blob={parent.commit}:.gitmodules")
        names = re.findall(rf"submodule\.(.*)\.path\n{re.escape(entry.path)}\0", _text(settings))
        places = [self._modules[parent] / name for name in names]
        if (self._clone / path / ".git").exists():
            places.append(_git_path(self._clone / path, "objects").parent)
        for place in places:
            repository = _Repository(place / "objects", entry.id, self._work)
            if repository.has_commit():
                self._modules[repository] = place / "modules"
                return repository
        raise MachineFault(
            f"{self._clone} does not have commit {entry.id} of the submodule {path}",
            tip=f"Run there: git checkout {self.id} && git submodule update --init --recursive",
        )


def _prefixes(path: str) -> Iterator[str]:
    """Yield a, a/b and a/b/c for a/b/c."""
    return (path[: slash.start()] for slash in re.finditer(r"/|\Z", path))
