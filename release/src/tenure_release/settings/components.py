"""A variant's [[component]] tables: other people's code that it bundles or is built for."""

import fnmatch
from dataclasses import dataclass
from functools import partial

from packaging.utils import canonicalize_name

from tenure_release.errors import require_all
from tenure_release.settings.table import Table

_KEYS = {"name", "description", "package", "version", "licence", "licence-file", "files"}


@dataclass(frozen=True)
class Component:
    name: str
    description: str
    package: str  # the distribution that it comes from
    version: str | None  # None to use the version of `package` that the build installs
    licence: str  # an SPDX expression
    licence_file: str | None  # in the wheel's licenses/ folder
    files: tuple[str, ...]  # patterns for the wheel's members that hold it

    @property
    def bundled(self) -> bool:
        return bool(self.files)

    def is_in(self, member: str) -> bool:
        return any(fnmatch.fnmatchcase(member, pattern) for pattern in self.files)


def read_components(settings: Table) -> tuple[Component, ...]:
    entries = settings.tables("component", _KEYS)
    components = tuple(require_all(*(partial(_component, each) for each in entries)))
    if len({each.name for each in components}) < len(components):
        raise settings.error("two components have the same name")
    return components


def _component(entry: Table) -> Component:
    files = entry.texts("files", ())
    fields = require_all(
        lambda: entry.text("name"),
        lambda: entry.text("description"),
        lambda: canonicalize_name(entry.name("package")),
        lambda: entry.text("version") if "version" in entry else None,
        lambda: entry.licence("licence", entry.text("licence")),
        lambda: entry.text("licence-file") if files or "licence-file" in entry else None,
        lambda: files,
    )
    return Component(*fields)
