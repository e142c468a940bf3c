"""Checks that a wheel has the licences of what it bundles, and that the policy allows them."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from tenure_release.audit.inputs import Inputs
from tenure_release.audit.problems import Problem
from tenure_release.audit.wheel import Wheel
from tenure_release.output.console import listed
from tenure_release.settings.packaging import Target

_LICENCE_FILE = re.compile(
    r"(?i)(licen[cs]e|copying|copyright|notice|third.?party)[^/]*$|/(licen[cs]es)/"
)
# Libraries whose names do not give away their project. Microsoft's runtime needs no notice.
_PROJECTS = {
    "atomic|gcc_s|gfortran|gomp|quadmath|stdc": "gcc",
    "av(codec|device|filter|format|util)|sw(resample|scale)": "ffmpeg",
    "com_err|gssapi_krb5|k5crypto|krb5": "kerberos",
    "crypto|ssl": "openssl",
    "lber|ldap": "openldap",
    "lzma": "xz",
    "sharpyuv": "webp",
    "sz$": "aec",
    "zmq": "zeromq",
}
_NEEDS_NO_NOTICE = re.compile(r"(?i)(concrt|msvcp|vcomp|vcruntime)\d")


def check_licences(inputs: Inputs) -> Iterator[Problem]:
    wheel, own = inputs.wheel, inputs.own
    if own and own.project.packaging:
        yield from _check_components(wheel, own.target)
    else:
        yield from _check_mentions(wheel)
    if own and own.project.policy.licences is not None:
        yield from _check_allowed(wheel, own.target, own.project.policy.licences)


def _check_mentions(wheel: Wheel) -> Iterator[Problem]:
    """Without settings, we can only check that some licence file mentions each bundled library."""
    vendored = {each.file_name for each in wheel.binaries if each.is_vendored}
    unnamed = {name: _mention_of(name) for name in vendored if not _NEEDS_NO_NOTICE.match(name)}
    texts = _licence_texts(wheel)
    while unnamed and (text := next(texts, None)) is not None:
        unnamed = {name: mention for name, mention in unnamed.items() if not mention.search(text)}
    if unnamed:
        message = f"no licence file mentions the bundled {listed(unnamed)}"
        yield Problem("licence", message, "error-if-strict")


def _licence_texts(wheel: Wheel) -> Iterator[str]:
    """Yield each licence file's name and text, one at a time. Old backends use METADATA."""
    yield str(wheel.headers("METADATA").get("License", "")).lower()
    native = {each.name for each in wheel.binaries}
    for name in wheel.names:
        if _LICENCE_FILE.search(name) and name not in native:
            text = wheel.read(name).decode(errors="replace")
            yield f"{name.removeprefix(wheel.info)} {text}".lower()


def _mention_of(file_name: str) -> re.Pattern[str]:
    """Return what to look for in licence files: the library's name, or its project's.

    The start of a name is enough: the licence of libwebpdemux may say only "libwebp", and that of
    libscipy_openblas64_ says "OpenBLAS".
    """
    stem = re.split(r"[.-]", file_name.lower())[0].removeprefix("lib")
    word = (re.findall(r"[a-z+]{3,}", stem) or [stem])[-1]
    names = [word[: min(max(4, len(word) // 2 + 1), 6)], stem]
    names += [project for libraries, project in _PROJECTS.items() if re.match(libraries, stem)]
    parents = (rf"lib{re.escape(stem[:length])}\b" for length in range(3, min(len(stem), 40)))
    return re.compile("|".join([*map(re.escape, names), *parents]))


def _check_components(wheel: Wheel, target: Target) -> Iterator[Problem]:
    bundled = [each for each in target.components if each.bundled]
    needed = {name for each in wheel.binaries for name in each.needed}
    own = re.compile(rf"lib{wheel.distribution.replace('-', '[-_]')}[-_.]")
    for binary in wheel.binaries:
        linked = binary.file_name in needed and not own.match(binary.file_name)
        foreign = binary.is_vendored or linked
        if foreign and not any(each.is_in(binary.name) for each in bundled):
            yield Problem(
                "licence", f"it bundles {binary.name}, and no [[component]] gives its licence"
            )
    for each in bundled:
        if not any(map(each.is_in, wheel.names)):
            yield Problem(
                "licence", f"the settings put {each.name} in {listed(each.files)}, which it lacks"
            )
        if not wheel.metadata_file(f"licenses/{each.licence_file}").strip():
            yield Problem("licence", f"it bundles {each.name} without licenses/{each.licence_file}")


def _check_allowed(wheel: Wheel, target: Target, allowed: Collection[str]) -> Iterator[Problem]:
    bundled = [each for each in target.components if each.bundled]
    own = wheel.headers("METADATA").get("License-Expression", "none")
    for name, licence in [
        (target.distribution, own),
        *((each.name, each.licence) for each in bundled),
    ]:
        if not _is_allowed(licence, allowed):
            yield Problem("licence", f"the policy does not allow the licence of {name}: {licence}")


def _is_allowed(expression: str, allowed: Collection[str]) -> bool:
    """Either side of an OR will do, and a licence WITH an exception must be listed so."""
    import license_expression  # slow to import, and only a project's wheels need it

    def holds(part: Any) -> bool:
        if isinstance(part, license_expression.AND):
            return all(map(holds, part.args))
        if isinstance(part, license_expression.OR):
            return any(map(holds, part.args))
        return str(part).lower() in {each.lower() for each in allowed}

    try:
        return holds(license_expression.Licensing().parse(expression, simple=True))
    except license_expression.ExpressionError:
        return False


def check_sbom(inputs: Inputs) -> Iterator[Problem]:
    if not (inputs.own and inputs.own.project.packaging):
        return
    wheel, target = inputs.wheel, inputs.own.target
    name = f"sboms/{target.distribution}.cdx.json"
    try:
        components = json.loads(wheel.metadata_file(name))["components"]
        found = {each["name"] for each in components if each["version"]}
    except (KeyError, RecursionError, TypeError, ValueError):
        yield Problem("sbom", f"{name} is missing, or is not a CycloneDX SBOM")
        return
    if missing := {each.name for each in target.components} - found:
        yield Problem("sbom", f"{name} does not give the version of {listed(missing)}")
