"""Checks that a wheel's native files are for the machines that its platform tag names."""

import re
from collections.abc import Iterator

from tenure_release.audit.inputs import Inputs
from tenure_release.audit.native.binary import LINUX, MACOS, WINDOWS, Binary
from tenure_release.audit.platforms import LinuxPolicy, Platform, platforms_of
from tenure_release.audit.problems import Problem, per_file
from tenure_release.audit.wheel import Wheel, is_test_data

_CHECK = "platform-tag"
# Python 3.13 needs this. Many working wheels need it too, though their tag still says 10.9.
_OLDEST_MACOS_IN_USE = (10, 13)


def check_project_platform(inputs: Inputs) -> Iterator[Problem]:
    own = inputs.own
    packaging = own.project.packaging if own and own.target.native else None
    if own and packaging:
        tags = packaging.tags_of(own.target)
        if packaging.tag_of(inputs.wheel.path.name) not in tags:
            yield Problem(_CHECK, f"the project's wheels must be {' or '.join(map(str, tags))}")


def check_tags(inputs: Inputs) -> Iterator[Problem]:
    # PyPI takes these two for the Raspberry Pi, and no policy says what they promise.
    accepted = ("linux_armv6l", "linux_armv7l")
    for tag in sorted(inputs.wheel.platforms):
        if tag == "any":
            yield from _check_pure(inputs.wheel)
        elif tag.startswith("linux_") and tag not in accepted:
            yield Problem(_CHECK, f"{tag} names no glibc version, so PyPI refuses it")
        elif not platforms_of(tag):
            message = f"the audit does not know {tag}, so it cannot tell if the wheel runs there"
            yield Problem(_CHECK, message, "not checked")
        elif re.match(r"macosx_(?!10_)\d+_[1-9]", tag):
            yield Problem(_CHECK, f"pip never picks {tag}: from macOS 11 on, a tag ends in _0")


def _check_pure(wheel: Wheel) -> Iterator[Problem]:
    """Pure wheels such as pip's hold launchers for Windows, and some a helper for each system."""
    shipped = (each for each in wheel.binaries if not is_test_data(each.name))
    if native := [each for each in shipped if not (each.system == WINDOWS and each.is_program)]:
        first = native[0]
        message = f"it is tagged for any platform, but {first.name} is for {first.built_for}"
        has_each = {LINUX, MACOS, WINDOWS} <= {each.system for each in native}
        yield Problem(_CHECK, message, "error-if-strict" if has_each else "error")


def check_architecture(inputs: Inputs) -> Iterator[Problem]:
    """Each extension module must have a build for each machine. Other files may be helpers for
    other machines; if a module needs one, `missing-library` reports it."""
    wheel = inputs.wheel
    shipped = [each for each in wheel.binaries if not is_test_data(each.name)]
    for platform in inputs.platforms:
        fitting = {_module(each) for each in shipped if platform.runs(each)}
        foreign = (each for each in shipped if each.is_extension or not fitting)
        promise = f"{platform.tag} promises {platform}"
        yield from per_file(
            _CHECK,
            (
                (each.name, f"is for {each.built_for}, but {promise}")
                for each in foreign
                if _module(each) not in fitting
            ),
        )
    if inputs.platforms and not (wheel.binaries or wheel.damaged):
        message = f"it is tagged {inputs.platforms[0].tag}, but holds no native library or program"
        yield Problem(_CHECK, message, "warning")


def _module(binary: Binary) -> str:
    return binary.name.removesuffix(binary.file_name) + binary.file_name.partition(".")[0]


def check_oldest_system(inputs: Inputs) -> Iterator[Problem]:
    for platform in inputs.platforms:
        binaries = [each for each in inputs.wheel.binaries if platform.runs(each)]
        if platform.system == MACOS:
            yield from _check_macos(platform, binaries)
        elif platform.system == LINUX:
            yield from _check_linux(platform, binaries)


def _check_macos(platform: Platform, binaries: list[Binary]) -> Iterator[Problem]:
    serious, slight = list[tuple[str, str]](), list[tuple[str, str]]()
    promise = "{} promises {}.{} on {}".format(
        platform.tag, *platform.version, platform.architecture
    )
    for binary in binaries:
        major, minor = binary.oldest_system
        # From macOS 11 on, a tag cannot name a minor version.
        if (major, minor if major < 11 else 0) > platform.version:
            faults = serious if binary.oldest_system > _OLDEST_MACOS_IN_USE else slight
            faults.append((binary.name, f"needs macOS {major}.{minor}, but {promise}"))
    yield from per_file(_CHECK, serious)
    yield from per_file(_CHECK, slight, "error-if-strict")


def _check_linux(platform: Platform, binaries: list[Binary]) -> Iterator[Problem]:
    used = {
        version: each.name
        for each in binaries
        for library, versions in each.symbol_versions.items()
        if platform.has_library(library)
        for version in versions
    }

    def refused(policy: LinuxPolicy, glibc: tuple[int, int]) -> list[str]:
        return [version for version in used if not _allows(policy, glibc, version)]

    if newer := refused(platform.policy, platform.version):
        fitting = (each.version for each in platform.policies if not refused(each, each.version))
        glibc, example = next(fitting, None), max(newer)
        earned = "manylinux_{}_{}".format(*glibc) if glibc else "linux"
        yield Problem(
            _CHECK,
            "it is tagged for glibc {}.{} ".format(*platform.version)
            + f"but earns {earned}_{platform.architecture}: {used[example]} uses {example}",
        )
    yield from per_file(
        _CHECK,
        (
            (each.name, f"uses {min(symbols)}, which only some systems' {library} has")
            for each in binaries
            for library in each.needed
            if (symbols := each.imports.intersection(platform.policy.forbidden.get(library, ())))
        ),
    )


def _allows(policy: LinuxPolicy, glibc: tuple[int, int], version: str) -> bool:
    # A tag may name a glibc that lies between two policies, or after the last.
    if match := re.fullmatch(r"GLIBC_(\d{1,9})\.(\d{1,9})(\.\d+)?", version):
        return (int(match[1]), int(match[2])) <= glibc
    prefix, _, number = version.partition("_")
    return number in policy.symbol_versions.get(prefix, [number])
