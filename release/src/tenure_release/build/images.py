"""The container's image: its name, whether Podman or Docker has it, and the one way to pull it."""

import configparser
import contextlib
import os
import re
import subprocess
import threading
import time
import zipfile
from dataclasses import dataclass
from typing import IO

from tenure_release.archives.manylinux import architecture_of
from tenure_release.environments.venvs import cached_downloads
from tenure_release.errors import BadInput, suggest
from tenure_release.output.console import duration_text, progress
from tenure_release.settings.project import Project
from tenure_release.system import process

PULL_SECONDS = 15 * 60

_ANSWER_SECONDS = 20
_QUIET_SECONDS = 10  # the longest that a pull goes without a line of progress
_PINS = "cibuildwheel/resources/pinned_docker_images.cfg"
_NAME = re.compile(r"\w[\w.:/@+-]*", re.ASCII)
_ALIAS = re.compile(r"manylinux(\d+|_\d+_\d+)")  # cibuildwheel's name for an image that it pins
_OCI_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm"}

_pulling = threading.Lock()  # variants are built side by side, and share one pull


@dataclass(frozen=True)
class Image:
    name: str
    platform: str  # such as linux/amd64

    def id_in(self, program: str) -> str | None:
        """None if it would have to be pulled, as one for another platform would."""
        fields = "{{.Os}}/{{.Architecture}} {{.Id}}"
        result = ask(program, "image", "inspect", self.name, "--format", fields)
        platform, _, identifier = result.stdout.strip().partition(" ")
        return identifier if result.ok and platform == self.platform else None

    def require_in(self, program: str, pull_seconds: float) -> str:
        """Its id, after a pull if it needs one. With no time for a pull, none is started."""
        with _pulling:
            if not (identifier := self.id_in(program)) and pull_seconds:
                self._pull(program, pull_seconds)
                identifier = self.id_in(program)
        if not identifier:
            raise BadInput(
                f"{program} does not have {self.name} for {self.platform}",
                tip="Name another with --image, or pass --engine host, which needs none.",
            )
        return identifier

    def _pull(self, program: str, seconds: float) -> None:
        progress("pull", f"{self.name} with {program}, for at most {duration_text(seconds)}")
        result = process.attempt(
            [program, "pull", "--platform", self.platform, self.name],
            env=container_settings(),
            waiter=lambda child, output: _show_progress(child, output, seconds),
            merged=True,
        )
        if result.ok:
            return
        if result.status is None:
            cause, mend = f"timed out after {duration_text(seconds)}", "Raise --pull-timeout"
        else:
            cause, mend = result.exit_text, "Check the network and the image's name"
        raise BadInput(
            f"cannot pull {self.name}: {program} {cause}\n{result.excerpt()}".rstrip(),
            tip=f"{mend}, or pass --engine host, which needs no image.",
        )


def image_name(project: Project, chosen: str | None) -> str:
    """The user's choice, or the project's, or the alias of the image for its platform."""
    policy = project.platform.removesuffix(f"_{architecture_of(project.platform)}")
    name = chosen or project.image or policy
    if not _NAME.fullmatch(name):
        raise BadInput(f"{name!r} is not the name of an image", tip="Write it as for: docker run")
    return name


def find_image(project: Project, name: str) -> Image:
    architecture = architecture_of(project.platform)
    if _ALIAS.fullmatch(name):
        pinned = _pinned_images(project, architecture)
        if name not in pinned:
            raise BadInput(
                f"cibuildwheel pins no {name} image for {architecture}",
                tip=f"{suggest(name, pinned)} --image also takes any image's full name.",
            )
        name = pinned[name]
    return Image(name, f"linux/{_OCI_ARCHITECTURES.get(architecture, architecture)}")


def has_image(program: str, project: Project, name: str) -> bool:
    """It takes a download to learn what an alias stands for. Most machines are spared that, since
    they have no image of the kind."""
    if _ALIAS.fullmatch(name):
        # Without --all, Docker hides an image that was pulled by its digest.
        repositories = ask(program, "images", "--all", "--format", "{{.Repository}}").stdout
        if name not in repositories:
            return False
    return find_image(project, name).id_in(program) is not None


def ask(program: str, *arguments: str) -> process.Result:
    return process.attempt([program, *arguments], env=container_settings(), timeout=_ANSWER_SECONDS)


def container_settings() -> dict[str, str]:
    """The caller's variables by which Podman and Docker find their service and their registry."""
    wanted = re.compile(r"(DOCKER|CONTAINERS?|PODMAN|REGISTRY|XDG|DBUS|SSH)_.*|USER")
    own = {name: value for name, value in os.environ.items() if wanted.fullmatch(name)}
    return process.plain_environment() | process.network_settings() | own


def _pinned_images(project: Project, architecture: str) -> dict[str, str]:
    """Each release of cibuildwheel pins every image by its digest. Its wheel is only read."""
    folder = cached_downloads("the list of images", ["cibuildwheel"], project.pins, alone=True)
    pins = configparser.ConfigParser(inline_comment_prefixes="#")
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        pins.read_string(wheel.read(_PINS).decode())
    return dict(pins[architecture]) if architecture in pins else {}


def _show_progress(child: "subprocess.Popen[bytes]", output: IO[bytes], seconds: float) -> None:
    """Pass on the program's lines until it ends or the time is up. It says nothing while a large
    layer arrives, so the time is shown then."""
    start = spoke = time.monotonic()
    shown, ended = 0, False
    while not ended and time.monotonic() - start < seconds:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(0.2)
            ended = True
        lines, newline, _ = os.pread(output.fileno(), 2**16, shown).rpartition(b"\n")
        shown, now = shown + len(lines + newline), time.monotonic()
        news = lines.decode(errors="replace").splitlines()
        if not news and now - spoke >= _QUIET_SECONDS:
            news = [f"still pulling, after {duration_text(now - start)}"]
        for line in news:
            progress("pull", line)
            spoke = now
