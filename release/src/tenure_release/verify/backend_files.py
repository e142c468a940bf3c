"""Recognises the files that build backends add to an sdist, or rewrite in it.

A name alone excuses nothing, since installers and backends act on these files: uv takes
dependencies from PKG-INFO, and setuptools runs the hooks that an entry_points.txt names. So each
file may say only what the commit says.
"""

import ast
import configparser
import functools
import itertools
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator
from email.parser import HeaderParser
from pathlib import PurePosixPath
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tenure_release.system.files import decode_text
from tenure_release.verify.commit import Commit

_MAX_BYTES = 32 * 2**20
_MAX_OBJECTIONS = 10  # to one file
_UNREADABLE = (
    *(ValueError, SyntaxError, configparser.Error),
    *(TypeError, AttributeError),  # a value of another type than the format has there
    *(RecursionError, MemoryError),  # nested too deep
)

# The settings in which setuptools-scm, hatch-vcs and versioneer are told where to put the version.
_VERSION_FILE = re.compile(
    r"""\b(?:version[_-]file|write_to|versionfile_source)["']?\s*[=:]\s*["']?([\w./-]+\.py)\b"""
)
_CONSTANTS = (
    *(ast.Assign, ast.AnnAssign, ast.Expr, ast.If, ast.Name, ast.expr_context),
    *(ast.Constant, ast.Tuple, ast.List, ast.Subscript, ast.BinOp, ast.BitOr),
)
_HARMLESS = re.compile(
    r"from (typing|__future__) import .*"
    r"|import json|def get_versions\(\):\n    return json\.loads\(version_json\)"  # versioneer's
)

# The settings that a backend may change: pdm-backend fixes the version, and maturin drops the
# crates that it does not pack.
_REWRITTEN: dict[str, dict[str, tuple[str, ...]]] = {
    "setup.cfg": {"egg_info": ("tag_build", "tag_date", "tag_svn_revision")},
    "pyproject.toml": {"project": ("version", "dynamic")},
    "Cargo.toml": {"workspace": ("members", "default-members"), "package": ("readme",)},
}

_Check = Callable[[bytes], Iterable[str]]


class BackendFiles:
    def __init__(self, commit: Commit, project: str, members: Collection[str]) -> None:
        self._commit, self._project, self._members = commit, project, members
        self._mentions = functools.cache(commit.mentions)
        # Dependencies and entry points that the commit computes as it builds, and does mention.
        self.unconfirmed: set[str] = set()

    def objections(self, name: str, read: Callable[[int], bytes]) -> list[str] | None:
        """Say what is in this file that no backend would write. None if none writes such a file."""
        if not (check := self._check_for(PurePosixPath(name))):
            return None
        if len(content := read(_MAX_BYTES + 1)) > _MAX_BYTES:
            return [f"is larger than {_MAX_BYTES // 2**20} MiB"]
        try:
            return list(dict.fromkeys(itertools.islice(check(content), _MAX_OBJECTIONS)))
        except _UNREADABLE as error:
            return [f"cannot be read: {str(error).splitlines()[0] if str(error) else 'too deep'}"]

    def _check_for(self, path: PurePosixPath) -> _Check | None:
        folder = path.parent
        if folder.suffix == ".egg-info" and canonicalize_name(folder.stem) == self._project:
            egg_info: dict[str, _Check] = {
                "PKG-INFO": self._metadata,
                "requires.txt": self._requires,
                "entry_points.txt": self._entry_points,
                "SOURCES.txt": self._sources,
                **dict.fromkeys(("top_level.txt", "namespace_packages.txt"), _module_names),
                **dict.fromkeys(("dependency_links.txt", "zip-safe", "not-zip-safe"), _blank),
                **dict.fromkeys(("scm_version.json", "scm_file_list.json", "pbr.json"), _json),
            }
            return egg_info.get(path.name)
        if str(path) == "PKG-INFO":
            return self._metadata
        if str(path) == "setup.cfg" or (path.name in _REWRITTEN and self._commit.find(str(path))):
            return functools.partial(self._settings, path)
        if path.name == "Cargo.lock" and self._commit.find(str(path)):
            return functools.partial(self._locked_crates, path)
        return _version_file if path in self._version_files else None

    def _in_git(self, name: str) -> bytes:
        return blob.read() if (blob := self._commit.find(name)) else b""

    @functools.cached_property
    def _version_files(self) -> set[PurePosixPath]:
        settings = b"\n".join(map(self._in_git, ("pyproject.toml", "setup.cfg", "setup.py")))
        return set(map(PurePosixPath, _VERSION_FILE.findall(settings.decode(errors="replace"))))

    @functools.cached_property
    def _project_table(self) -> dict[str, Any]:
        table: dict[str, Any] = _toml(self._in_git("pyproject.toml")).get("project", {})
        return table

    def _declared(self, key: str, default: Any) -> Any:
        """Return a value of the commit's [project] table, or None if the backend computes it."""
        table = self._project_table
        return table.get(key, default) if table and key not in table.get("dynamic", ()) else None

    def _may_compute(self, what: str, *words: str) -> bool:
        """Only a build would tell what setup.py computes, but it cannot come from nowhere."""
        if mentioned := all(map(self._mentions, filter(None, words))):
            self.unconfirmed.add(what)
        return mentioned

    def _metadata(self, content: bytes) -> Iterator[str]:
        fields = HeaderParser().parsestr(decode_text(content, errors="replace"))
        for needed in map(Requirement, fields.get_all("Requires-Dist", [])):
            yield from self._dependency(needed, optional="extra ==" in str(needed.marker))

    def _requires(self, content: bytes) -> Iterator[str]:
        extra = ""  # a section's header is [EXTRA:MARKER], and either part may be absent
        for line in _lines(content):
            if line.startswith("["):
                extra = line.strip("[]").partition(":")[0]
            else:
                yield from self._dependency(Requirement(line), optional=bool(extra))

    def _dependency(self, needed: Requirement, *, optional: bool) -> Iterator[str]:
        declared = self._declared("dependencies", [])
        if optional:
            extras = self._declared("optional-dependencies", {})
            declared = extras and [each for extra in extras.values() for each in extra]
        if declared is None:
            known = self._may_compute(needed.name, needed.name, needed.url or "")
        else:  # backends rewrite the markers, so those are not compared
            known = _without_marker(needed) in map(_without_marker, map(Requirement, declared))
        if not known:
            yield f"requires {needed}, which the commit does not"

    def _entry_points(self, content: bytes) -> Iterator[str]:
        scripts = {"console_scripts": "scripts", "gui_scripts": "gui-scripts"}
        for group, entries in _ini(content, delimiters=("=",)).items():
            declared = self._declared(scripts.get(group, "entry-points"), {})
            if declared and group not in scripts:
                declared = declared.get(group, {})
            for name, target in entries.items():
                if declared is None:
                    hook = "" if group in scripts else group
                    known = self._may_compute(target, hook, name, target)
                else:
                    known = (name, target) in ((key.lower(), declared[key]) for key in declared)
                if not known:
                    yield f"has the entry point [{group}] {name} = {target}, which the commit lacks"

    def _sources(self, content: bytes) -> Iterator[str]:
        for name in map(posixpath.normpath, _lines(content)):
            outside = name.startswith(("/", "../"))  # such as the system's headers
            if not (outside or name in self._members or self._commit.find(name)):
                yield f"lists {name[:80]!r}, which is no file of the sdist or the commit"

    def _settings(self, path: PurePosixPath, content: bytes) -> Iterator[str]:
        """Compare by value, since the backend has dropped the comments and changed the layout."""
        theirs, ours = (
            dict(_flat(_ini(each) if path.suffix == ".cfg" else _toml(each)))
            for each in (content, self._in_git(str(path)))
        )
        free = {(table, key) for table, keys in _REWRITTEN[path.name].items() for key in keys}
        for key in sorted(theirs.keys() | ours.keys()):
            value = theirs.get(key)
            if value != ours.get(key) and not (key in free and _is_plain(value)):
                yield f"differs from the commit in the setting {'.'.join(key)}"

    def _locked_crates(self, path: PurePosixPath, content: bytes) -> Iterator[str]:
        """maturin drops the crates that only the rest of a workspace needs."""
        keys = ("name", "version", "source", "checksum")
        theirs, ours = (
            {tuple(str(crate.get(key)) for key in keys) for crate in _toml(each).get("package", [])}
            for each in (content, self._in_git(str(path)))
        )
        for name, version, *_ in sorted(theirs - ours):
            yield f"locks {name} {version} otherwise than the commit does"


def _without_marker(needed: Requirement) -> object:
    return canonicalize_name(needed.name), needed.specifier, needed.url


def _lines(content: bytes) -> list[str]:
    return [line.strip() for line in decode_text(content).splitlines() if line.strip()]


def _toml(content: bytes) -> dict[str, Any]:
    return tomllib.loads(decode_text(content))


def _ini(content: bytes, delimiters: tuple[str, ...] = ("=", ":")) -> dict[str, Any]:
    """Keys are in lower case, and [DEFAULT] is a section like any other."""
    parser = configparser.RawConfigParser(delimiters=delimiters, default_section="")
    parser.read_string(decode_text(content).replace("\r\n", "\n"))
    return {name: dict(parser[name]) for name in parser.sections()}


def _flat(table: dict[str, Any], *above: str) -> Iterator[tuple[tuple[str, ...], object]]:
    for key, value in table.items():
        yield from (
            _flat(value, *above, key) if isinstance(value, dict) else [((*above, key), value)]
        )


def _is_plain(value: object) -> bool:
    """Whether it is absent, or a version or a path, or a list of those."""
    items = value if isinstance(value, list) else [value]
    return all(re.fullmatch(r"[\w.+!/*-]{0,200}", str(each)) for each in items)


def _blank(content: bytes) -> Iterator[str]:
    if content.strip():
        yield "is not empty"


def _module_names(content: bytes) -> Iterator[str]:
    if not _is_plain(_lines(content)):
        yield "holds more than the names of modules"


def _json(content: bytes) -> Iterator[str]:
    if not isinstance(json.loads(content), dict):
        yield "is not a JSON object"


def _version_file(content: bytes) -> Iterator[str]:
    """The module may set names to constants and annotate them, and so can run nothing."""
    nodes: list[ast.AST] = [*ast.parse(content).body]  # from bytes, to honour a coding line
    while nodes:
        node = nodes.pop()
        # Setting an item, as of __builtins__, would change what other modules call.
        sets_item = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        if isinstance(node, _CONSTANTS) and not sets_item:
            nodes += ast.iter_child_nodes(node)
        elif not _HARMLESS.fullmatch(code := ast.unparse(node)):
            yield f"holds code, and not just a version: {code[:80]!r}"
