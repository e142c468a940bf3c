"""packaging/: the project's variants, and how they are built."""

import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from tenure_release.errors import BadInput, require_all, suggest
from tenure_release.settings.components import Component, read_components
from tenure_release.settings.platforms import (
    Abi,
    Platform,
    WheelTag,
    read_abis,
    read_platforms,
)
from tenure_release.settings.policy import POLICY_FILE, Policy, policy_of
from tenure_release.settings.table import Table, read_toml

BUILD_SETTINGS = PurePosixPath("packaging/build.toml")
ALL = "all"  # in place of the name of a platform or an ABI

_Named = TypeVar("_Named")
_VARIANT_KEYS = (
    "source",
    "extends",
    "experimental",
    "platforms",
    "cross-requires",
    "gpu-architectures",
    "extra-gpu-architectures",
    "component",
)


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
    architectures: tuple[str, ...] = ()  # of the platforms that it is limited to
    extra_gpu_architectures: tuple[tuple[str, int], ...] = ()  # each with a platform's architecture
    cross_requires: tuple[str, ...] = ()  # build requirements that must match the wheel's platform

    def is_for(self, platform: Platform) -> bool:
        return not self.architectures or platform.architecture in self.architectures

    def gpu_architectures_on(self, architecture: str) -> set[int]:
        extra = (number for name, number in self.extra_gpu_architectures if name == architecture)
        return {*self.gpu_architectures, *extra}


@dataclass(frozen=True)
class Packaging:
    """A build with a pinned toolchain, for a project that has `packaging/build.toml`."""

    root: Path
    platforms: tuple[Platform, ...]
    abis: tuple[Abi, ...]
    image: str | None
    tools: tuple[str, ...]
    environment: tuple[tuple[str, str], ...]
    targets: tuple[Target, ...]
    pins: Path  # pip constraints

    @property
    def main(self) -> Target:
        """The target at the top of the project, whose backend also makes the sdist."""
        return next(target for target in self.targets if not target.source.parts)

    def require_native_platform(self) -> Platform:
        """Return this machine's platform. No other kind of machine has the toolchain."""
        for platform in self.platforms:
            if platform.is_native:
                return platform
        tags = " or ".join(platform.tag for platform in self.platforms)
        raise BadInput(
            f"cannot build {tags} wheels on {sysconfig.get_platform()}",
            tip="Build on a Linux machine of that architecture.",
        )

    def own_tag(self) -> WheelTag:
        """Return the tag of the wheels that fit this machine and this Python."""
        return self.select_tags((), ())[0]

    def select_tags(self, platforms: Sequence[str], abis: Sequence[str]) -> list[WheelTag]:
        """Return the tags that the names choose. With no names, that is this machine and this
        Python; but `all` platforms means every wheel, unless ABIs are named too."""
        by_architecture = {each.architecture: each for each in self.platforms}
        machines = _named("platform", platforms, by_architecture)
        machines = machines or [self.require_native_platform()]
        names = abis or [ALL] * (ALL in platforms)
        named = _named("ABI", names, {each.name: each for each in self.abis})
        pythons: Sequence[Abi | None] = [*named] or [self._own_abi()]
        return [WheelTag(abi, platform) for platform in machines for abi in pythons]

    def tags_of(self, target: Target) -> list[WheelTag]:
        """Return the tags of all the wheels of a variant."""
        tags = self.select_tags([ALL], [ALL])
        return [tag for tag in tags if target.is_for(tag.platform)]

    def tag_of(self, wheel: str) -> WheelTag | None:
        """Return the tag in a wheel's file name, or None if the settings have no such tag."""
        for found in parse_wheel_filename(wheel)[3]:
            for tag in self.select_tags([ALL], [ALL]):
                same_abi = not tag.abi or tag.abi.tag == f"{found.interpreter}-{found.abi}"
                if same_abi and tag.platform.tag == found.platform:
                    return tag
        return None

    def variables(self, platform: Platform) -> dict[str, str]:
        return dict(self.environment) | dict(platform.environment)

    def _own_abi(self) -> Abi | None:
        fitting = [abi for abi in self.abis if abi.fits_this_python]
        if self.abis and not fitting:
            raise BadInput(
                f"{BUILD_SETTINGS} has no ABI for this Python",
                tip=f"Use one of: Python {', '.join(abi.python for abi in self.abis)}.",
            )
        return min(fitting, key=lambda abi: abi.is_stable, default=None)  # as pip prefers


def _named(kind: str, names: Sequence[str], known: Mapping[str, _Named]) -> list[_Named]:
    for name in names:
        if name != ALL and name not in known:
            raise BadInput(f"unknown {kind} {name!r}", tip=suggest(name, [*known, ALL]))
    return [each for name, each in known.items() if name in names or ALL in names]


def load_packaging(root: Path, policy: Policy | None = None) -> Packaging | None:
    """Return None for a project that has no such settings. One error names all that are wrong."""
    if not (root / BUILD_SETTINGS).is_file():
        return None
    (platforms, abis, image, tools, environment, companions), variants, pins = require_all(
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
    known = [platform.architecture for platform in platforms]
    for variant in variants:
        for name in (*variant.architectures, *dict(variant.extra_gpu_architectures)):
            if name not in known:
                raise BadInput(
                    f"packaging/{variant.name}/variant.toml names the unknown platform {name!r}",
                    tip=suggest(name, known),
                )
    return Packaging(root, platforms, abis, image, tools, environment, targets, pins)


def _build_settings(root: Path) -> list[Any]:
    keys = {"platform", "platforms", "abis", "image", "companions", "tools", "environment"}
    build = Table.load(root / BUILD_SETTINGS, keys)
    return require_all(
        lambda: read_platforms(build),
        lambda: read_abis(build),
        lambda: build.text("image") if "image" in build else None,
        lambda: build.requirements("tools"),
        lambda: tuple(build.text_table("environment").items()),
        lambda: [_plain_target(root, source) for source in build.paths("companions", root)],
    )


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
    settings = Table.load(file, _VARIANT_KEYS)
    built, extends, architectures, components, experimental = require_all(
        lambda: _plain_target(root, settings.path("source", root)),
        lambda: settings.name("extends") if "extends" in settings else None,
        lambda: settings.numbers("gpu-architectures", ()),
        lambda: read_components(settings),
        lambda: "experimental" in settings and settings.flag("experimental"),
    )
    if experimental and not extends:
        raise settings.error("only a plugin, which has `extends`, can be experimental")
    required = [canonicalize_name(Requirement(each).name) for each in built.build_requires]
    extra = settings.open_table("extra-gpu-architectures")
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
        architectures=settings.texts("platforms", ()),
        extra_gpu_architectures=tuple(
            (name, number) for name in extra.names() for number in extra.numbers(name)
        ),
        cross_requires=settings.choices("cross-requires", required),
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
