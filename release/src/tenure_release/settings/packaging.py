"""packaging/: the project's variants, and how they are built."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.utils import canonicalize_name

from tenure_release.errors import BadInput, require_all, suggest
from tenure_release.settings.components import Component, read_components
from tenure_release.settings.policy import POLICY_FILE, Policy, policy_of
from tenure_release.settings.table import Table, read_toml

BUILD_SETTINGS = PurePosixPath("packaging/build.toml")


@dataclass(frozen=True)
class Target:
    """What one distribution's wheels are built from: a variant, or a pure-Python companion."""

    name: str
    distribution: str
    source: PurePosixPath
    build_requires: tuple[str, ...]
    native: bool
    extends: str | None = None  # the variant that a plugin is installed with
    gpu_architectures: tuple[int, ...] = ()
    components: tuple[Component, ...] = ()
    released: bool = True  # false for an experimental variant, unless the policy names it


@dataclass(frozen=True)
class Packaging:
    """A build with a pinned toolchain, for a project that has `packaging/build.toml`."""

    root: Path
    platform: str
    image: str | None
    tools: tuple[str, ...]
    environment: tuple[tuple[str, str], ...]
    targets: tuple[Target, ...]
    pins: Path  # pip constraints

    @property
    def main(self) -> Target:
        """The target at the top of the project, whose backend also makes the sdist."""
        return next(target for target in self.targets if not target.source.parts)


def load_packaging(root: Path, policy: Policy | None = None) -> Packaging | None:
    """Return None for a project that has no such settings. One error names all that are wrong."""
    if not (root / BUILD_SETTINGS).is_file():
        return None
    (platform, image, tools, environment, companions), variants, pins = require_all(
        lambda: _build_settings(root),
        lambda: _variants(root, policy or policy_of(root)),
        lambda: _pins(root),
    )
    targets = (*variants, *companions)
    distributions = [target.distribution for target in targets]
    if len(set(distributions)) < len(distributions):
        raise BadInput(
            f"two variants build the same distribution: {', '.join(distributions)}",
            tip="Give each its own source in packaging/*/variant.toml.",
        )
    return Packaging(root, platform, image, tools, environment, targets, pins)


def _build_settings(root: Path) -> list[Any]:
    keys = {"platform", "image", "companions", "tools", "environment"}
    build = Table.load(root / BUILD_SETTINGS, keys)
    return require_all(
        lambda: _platform(build),
        lambda: build.text("image") if "image" in build else None,
        lambda: build.requirements("tools"),
        lambda: tuple(build.text_table("environment").items()),
        lambda: [_plain_target(root, source) for source in build.paths("companions", root)],
    )


def _platform(build: Table) -> str:
    platform = build.text("platform")
    if not re.fullmatch(r"manylinux_\d+_\d+_\w+", platform):
        raise build.error(f"platform must be a tag such as manylinux_2_28_x86_64, not {platform!r}")
    return platform


def _pins(root: Path) -> Path:
    if not (pins := root / "packaging/toolchain.txt").is_file():
        raise BadInput(
            f"{pins} is missing", tip="List the version of each tool there, as pip's constraints."
        )
    return pins


def _variants(root: Path, policy: Policy) -> list[Target]:
    files = {file.parent.name: file for file in sorted(root.glob("packaging/*/variant.toml"))}
    in_policy = policy.experimental_variants
    variants: list[Target] = require_all(
        *(partial(_variant, root, file, name in in_policy) for name, file in files.items())
    )
    for name in in_policy:
        if name not in files:
            raise BadInput(
                f"{root / POLICY_FILE} names the unknown variant {name!r}", tip=suggest(name, files)
            )
    bases = [variant.name for variant in variants if not variant.extends]
    for variant in variants:
        if variant.extends and variant.extends not in bases:
            raise BadInput(
                f"packaging/{variant.name}/variant.toml: it cannot extend {variant.extends!r}",
                tip=suggest(variant.extends, bases),
            )
    if all(variant.source.parts for variant in variants):
        raise BadInput('no packaging/*/variant.toml has source = "."', tip="Add the main variant.")
    return variants


def _variant(root: Path, file: Path, in_policy: bool) -> Target:
    settings = Table.load(
        file, {"source", "extends", "gpu-architectures", "experimental", "component"}
    )
    built, extends, architectures, components, experimental = require_all(
        lambda: _plain_target(root, settings.path("source", root)),
        lambda: settings.name("extends") if "extends" in settings else None,
        lambda: settings.numbers("gpu-architectures", ()),
        lambda: read_components(settings),
        lambda: "experimental" in settings and settings.flag("experimental"),
    )
    if experimental and not extends:
        raise settings.error("only a plugin, which has `extends`, can be experimental")
    return Target(
        file.parent.name,
        built.distribution,
        built.source,
        built.build_requires,
        native=True,
        extends=extends,
        gpu_architectures=architectures,
        components=components,
        released=in_policy or not experimental,
    )


def _plain_target(root: Path, source: PurePosixPath) -> Target:
    """Return what `source`'s pyproject.toml says, which is all there is to a companion."""
    file = root / source / "pyproject.toml"
    name = canonicalize_name(_section(file, "project").text("name"))
    requires = _section(file, "build-system").requirements("requires")
    return Target(name, name, source, requires, native=False)


def _section(file: Path, name: str) -> Table:
    """Read a table of pyproject.toml. Any key is accepted, since the build backend checks them."""
    document, location = read_toml(file)
    values = document.get(name)
    if not isinstance(values, dict):
        raise BadInput(f"{file} has no [{name}] table")
    return Table(values, location.table(name), values)
