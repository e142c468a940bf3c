"""Chooses where to build: on this machine, or in a container under Podman or Docker."""

import os
import shutil
from dataclasses import dataclass

from tenure_release.build.images import PULL_SECONDS, has_image, image_name, query
from tenure_release.errors import BadInput, suggest
from tenure_release.output.console import progress
from tenure_release.settings.packaging import Packaging

# Podman is first, since it may also be installed under the name docker.
_PROGRAMS = ("podman", "docker")

ENGINES = ("auto", "cibuildwheel", *_PROGRAMS, "host")
_VARIABLE, _IMAGE_VARIABLE = "TENURE_RELEASE_ENGINE", "TENURE_RELEASE_IMAGE"
AS_CONFIGURED = "cibuildwheel"  # the project's own settings choose the program, if it needs one


@dataclass(frozen=True)
class Engine:
    program: str | None = None  # podman, docker or AS_CONFIGURED; None for the host engine
    image: str | None = None  # overrides the project's image
    pull_seconds: float = PULL_SECONDS  # 0 if the image must be there already


def choose_engine(
    option: str | None,
    packaging: Packaging | None = None,
    *,
    image: str | None = None,
    pull_seconds: float = PULL_SECONDS,
) -> Engine:
    """Choose an engine, and tell the user which and why.

    Only an engine that was asked for by name may pull an image. With `packaging`, the default is a
    container if the project's image is already here, and otherwise the host. Without it the host
    would build other wheels than the project asks for, so the default is always cibuildwheel.
    """
    wanted = option or os.environ.get(_VARIABLE, "").strip().lower() or "auto"
    if wanted not in ENGINES:
        raise BadInput(f"{_VARIABLE} cannot be {wanted!r}", tip=suggest(wanted, ENGINES))
    image = image or os.environ.get(_IMAGE_VARIABLE, "").strip() or None
    asked = f"as {'--engine' if option else _VARIABLE} asks"
    if wanted == "host":
        progress("engine", f"host, {asked}" + (f", so {image} is not used" if image else ""))
        return Engine()
    if packaging is None and wanted not in _PROGRAMS:
        may_pull = wanted != "auto"
        how = asked if may_pull else "and no image is pulled"
        progress("engine", f"cibuildwheel with the project's own settings, {how}")
        return Engine(AS_CONFIGURED, image, pull_seconds if may_pull else 0)

    programs = (wanted,) if wanted in _PROGRAMS else _PROGRAMS
    faults = {program: why_unusable(program) for program in programs}
    working = [program for program, fault in faults.items() if not fault]
    if working and packaging and wanted == "auto":
        return _without_a_pull(working, packaging, image)
    if working:
        name = image_name(packaging, image) if packaging else ""
        ready = (each for each in working if packaging and has_image(each, packaging, name))
        program = next(ready, working[0])
        progress("engine", f"cibuildwheel on {program}, {asked}")
        return Engine(program, image, pull_seconds)

    why = "; ".join(faults.values())
    if wanted != "auto":
        raise BadInput(
            f"cibuildwheel needs {' or '.join(map(str.title, programs))}: {why}",
            tip=f"Install or start it, or {host_tip(packaging)}",
        )
    progress("engine", f"host, since {why}")
    return Engine()


def host_tip(packaging: Packaging | None) -> str:
    result = "the same bytes" if packaging else "one wheel with this machine's compiler"
    return f"pass --engine host, which builds {result}."


def _without_a_pull(programs: list[str], packaging: Packaging, image: str | None) -> Engine:
    name = image_name(packaging, image)
    try:
        program = next((each for each in programs if has_image(each, packaging, name)), None)
    except BadInput as error:  # the host's tools may be in the cache, and need no network
        progress("engine", f"host, since the image is unknown: {error.headline}")
        return Engine()
    if program:
        progress("engine", f"cibuildwheel on {program}, which has the image {name}")
        return Engine(program, image, pull_seconds=0)
    absent = f"the image {name} is not in {' or '.join(programs)}"
    progress("engine", f"host, since {absent}; --engine cibuildwheel would pull it")
    return Engine()


def why_unusable(program: str) -> str:
    """Return "" if `program` works. `version` needs its service too, unlike `--version`."""
    if not shutil.which(program):
        return f"{program} is not installed"
    if (result := query(program, "version")).ok:
        return ""
    return f"{program} does not work ({result.last_error_line[:100] or f'it {result.exit_text}'})"
