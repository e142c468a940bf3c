"""Compares an sdist with the commit that it claims to be made from.

People review the repository, and users run the sdist. The back door in xz was started by a build
script that was only in the release archive.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from tenure_release.archives.reading import sdist_members
from tenure_release.errors import MachineFault, as_finding
from tenure_release.settings.policy import Policy
from tenure_release.settings.project import sdist_identity
from tenure_release.system.files import digest, scratch
from tenure_release.verify.backend_files import BackendFiles
from tenure_release.verify.commit import Blob, Commit, Conversions, conversions

_ALWAYS_EXECUTABLE_ON_WINDOWS = (".bat", ".cmd", ".com", ".exe")
_PLACEHOLDER = re.compile(rb"\$Format:[^$]*\$")
# Its value depends on the refs of the day, so it cannot be computed again. But without a quote, a
# backslash or a new line it cannot leave the string that it is in.
_PLACEHOLDER_VALUE = rb"[\w .,:/+@<>()-]{0,500}"


@dataclass
class Comparison:
    findings: list[str] = field(default_factory=list)
    identical: int = 0
    # The files that are not the commit's, and are no finding, by the reason.
    allowed: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    unconfirmed: set[str] = field(default_factory=set)  # see BackendFiles


def source_differences(sdist: Path, clone: Path, commit: str, policy: Policy) -> list[str]:
    """Return a line for each file of the sdist that is not the commit's, and has no excuse.

    `policy` must be the commit's own. Raises BadInput if the clone lacks the commit.
    """
    with scratch() as work:
        return compare_source(sdist, Commit(clone, commit, work), policy).findings


def compare_source(sdist: Path, commit: Commit, policy: Policy) -> Comparison:
    with scratch() as work, as_finding():
        return _Comparer(sdist, commit, policy, work).run()


@dataclass(frozen=True)
class _Changed:
    name: str
    blob: Blob | None  # None if git lacks the file
    copy: Path  # of the sdist's content

    def read(self, limit: int) -> bytes:
        with self.copy.open("rb") as file:
            return file.read(limit)


class _Comparer:
    def __init__(self, sdist: Path, commit: Commit, policy: Policy, work: Path) -> None:
        self._sdist, self._commit, self._policy, self._work = sdist, commit, policy, work
        self._result = Comparison()
        self._names: set[str] = set()
        self._backend = BackendFiles(commit, sdist_identity(sdist)[0], self._names)
        self._fault: MachineFault | None = None

    def run(self) -> Comparison:
        changed = list(self._changed_files())
        converted = conversions(each.blob for each in changed if each.blob)
        for each in changed:
            if each.blob and _is_converted(each, each.blob, converted[each.blob]):
                self._result.allowed["as git converts them on checkout or export"].append(each.name)
            else:
                self._judge(each)
        if self._fault and not self._result.findings:  # an absent submodule hides no finding
            raise self._fault
        self._result.unconfirmed = self._backend.unconfirmed
        return self._result

    def _changed_files(self) -> Iterator[_Changed]:
        for number, (name, executable, content) in enumerate(self._members()):
            try:
                blob = self._commit.find(name)
            except MachineFault as fault:
                self._fault = fault
                continue
            gained = blob and executable and not blob.executable and not self._is_generated(name)
            if gained and not name.lower().endswith(_ALWAYS_EXECUTABLE_ON_WINDOWS):
                self._result.findings.append(f"{name} is executable, and is not so in the commit")
            if blob and blob.holds(content):
                self._result.identical += 1
            else:
                (self._work / str(number)).write_bytes(content)
                yield _Changed(name, blob, self._work / str(number))

    def _members(self) -> Iterator[tuple[str, bool, bytes]]:
        """Yield each file's path in the project, whether it is executable, and its content."""
        top, findings = self._sdist.name.removesuffix(".tar.gz"), self._result.findings
        taken: dict[str, str] = {}
        for member, content in sdist_members(self._sdist):
            path = PurePosixPath(member.name)
            if len(path.parts) < 2 or path.parts[0] != top:
                findings.append(f"{member.name} is outside the sdist's folder, {top}")
                continue
            name = "/".join(path.parts[1:])
            if name in self._names:
                findings.append(f"{name} is in the sdist twice")
            elif (other := taken.setdefault(_folded(name), name)) != name:
                findings.append(f"{name} would replace {other} on macOS or Windows")
            self._names.add(name)
            yield name, bool(member.mode & 0o111), content

    def _judge(self, file: _Changed) -> None:
        name, result = file.name, self._result
        objections = self._backend.objections(name, file.read)
        if objections == []:
            result.allowed["as packaging tools write them"].append(name)
        elif self._is_generated(name):
            how = "changed" if file.blob else "added"
            result.allowed[f"{how}, which the policy's `generated` patterns allow"].append(name)
        else:
            plain = "differs from the commit" if file.blob else "is not in the commit"
            result.findings += (f"{name} {each}" for each in objections or [plain])

    def _is_generated(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._policy.generated)


def _folded(name: str) -> str:
    """Return the same text for paths that are one file on macOS or Windows."""
    parts = re.split(r"[/\\]", unicodedata.normalize("NFD", name).casefold())
    return "/".join(filter(None, (part.rstrip(". ") for part in parts)))


def _is_converted(file: _Changed, blob: Blob, converted: Conversions) -> bool:
    if digest(file.copy) in converted.checkouts:
        return True
    if not converted.export_subst:
        return False
    pattern = _PLACEHOLDER_VALUE.join(map(re.escape, _PLACEHOLDER.split(blob.read())))
    return bool(re.fullmatch(pattern, file.copy.read_bytes()))
