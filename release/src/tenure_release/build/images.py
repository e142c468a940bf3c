"""Container images: choosing one, finding whether Podman or Docker has it, and pulling it."""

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

from tenure_release.environments.venvs import cached_downloads
from tenure_release.errors import BadInput, suggest
from tenure_release.output.console import duration_text, progress
from tenure_release.settings.packaging import Packaging
from tenure_release.settings.platforms import native_architecture
from tenure_release.system import process

PULL_SECONDS = 15 * 60

_QUERY_SECONDS = 20
_QUIET_SECONDS = 10  # the longest that a pull goes without a line of progress
_PINS = "cibuildwheel/resources/pinned_docker_images.cfg"
_NAME = re.compile(r"\w[\w.:/@+-]*", re.ASCII)
_ALIAS = re.compile(r"manylinux(\d+|_\d+_\d+)")  # cibuildwheel's name for an image that it pins
_OCI_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm/v7"}

_pulling = threading.Lock()  # variants are built side by side, and share one pull


@dataclass(frozen=True)
class Image:
    name: str
    platform: str  # such as linux/amd64

    def __post_init__(self) -> None:
        _require_name(self.name)

    def id_in(self, program: str) -> str | None:
        """Return the image's id, or None if `program` lacks it or has it for another platform."""
        # cibuildwheel asks the same question, and pulls unless it gets this answer.
        variant = "/{{.Variant}}" if self.platform.count("/") > 1 else ""
        fields = "{{.Os}}/{{.Architecture}}" + variant + " {{.Id}}"
        result = query(program, "image", "inspect", self.name, "--format", fields)
        platform, _, identifier = result.stdout.strip().partition(" ")
        return identifier if result.ok and platform == self.platform else None

    def require_in(self, program: str, pull_seconds: float) -> str:
        """Return the image's id, after a pull if it is missing and `pull_seconds` is not 0."""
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

    def require_runs(self, program: str) -> None:
        """Try an image of another architecture, before any long build. This also keeps
        cibuildwheel from pulling, as it does when a 32-bit image does not start."""
        if self.platform == _oci_platform(native_architecture()):
            return
        options = ("--rm", "--pull=never", "--network=none", f"--platform={self.platform}")
        if not (result := query(program, "run", *options, self.name, "true")).ok:
            raise BadInput(
                f"{program} cannot run {self.name} for {self.platform}\n{result.excerpt()}",
                tip="Another architecture needs QEMU. Set CIBW_ARCHS=native to leave those out.",
            )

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
            cause, fix = f"timed out after {duration_text(seconds)}", "Raise --pull-timeout"
        else:
            cause, fix = result.exit_text, "Check the network and the image's name"
        raise BadInput(
            f"cannot pull {self.name}: {program} {cause}\n{result.excerpt()}".rstrip(),
            tip=f"{fix}, or pass --engine host, which needs no image.",
        )


def image_name(packaging: Packaging, chosen: str | None) -> str:
    """Return the user's choice, or the project's, or the alias of the image for its platform.

    A cross-build runs in this machine's image too, so no container is emulated.
    """
    platform = packaging.require_native_platform()
    policy = platform.tag.removesuffix(f"_{platform.architecture}")
    return _require_name(chosen or packaging.image or policy)


def _require_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise BadInput(
            f"{name!r} is not the name of an image", tip="Give a name that docker run accepts."
        )
    return name


def find_image(packaging: Packaging, name: str) -> Image:
    architecture = native_architecture()
    if _ALIAS.fullmatch(name):
        pinned = _pinned_images(packaging, architecture)
        if name not in pinned:
            raise BadInput(
                f"cibuildwheel pins no {name} image for {architecture}",
                tip=f"{suggest(name, pinned)} --image also takes any image's full name.",
            )
        name = pinned[name]
    return Image(name, _oci_platform(architecture))


def _oci_platform(architecture: str) -> str:
    return f"linux/{_OCI_ARCHITECTURES.get(architecture, architecture)}"


def has_image(program: str, packaging: Packaging, name: str) -> bool:
    """Resolving an alias takes a download. So this first looks for any image with a similar name,
    which most machines do not have."""
    if _ALIAS.fullmatch(name):
        # Without --all, Docker hides an image that was pulled by its digest.
        repositories = query(program, "images", "--all", "--format", "{{.Repository}}").stdout
        if name not in repositories:
            return False
    return find_image(packaging, name).id_in(program) is not None


def query(program: str, *arguments: str) -> process.Result:
    return process.attempt([program, *arguments], env=container_settings(), timeout=_QUERY_SECONDS)


def container_settings() -> dict[str, str]:
    """Return the variables by which Podman and Docker find their service and their registry."""
    wanted = re.compile(r"(DOCKER|CONTAINERS?|PODMAN|REGISTRY|XDG|DBUS|SSH)_.*|USER")
    own = {name: value for name, value in os.environ.items() if wanted.fullmatch(name)}
    return process.plain_environment() | process.network_settings() | own


def _pinned_images(packaging: Packaging, architecture: str) -> dict[str, str]:
    """Read the images that cibuildwheel pins by digest from its wheel, without installing it."""
    folder = cached_downloads("the list of images", ["cibuildwheel"], packaging.pins, no_deps=True)
    pins = configparser.ConfigParser(inline_comment_prefixes="#")
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        pins.read_string(wheel.read(_PINS).decode())
    return dict(pins[architecture]) if architecture in pins else {}


def _show_progress(child: "subprocess.Popen[bytes]", output: IO[bytes], seconds: float) -> None:
    """Show the program's output until it ends or the time is up. It prints nothing while a large
    layer downloads, so then show the elapsed time."""
    start = last_output = time.monotonic()
    shown, ended = 0, False
    while not ended and time.monotonic() - start < seconds:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(0.2)
            ended = True
        output.seek(shown)
        lines, newline, _ = output.read(2**16).rpartition(b"\n")
        shown, now = shown + len(lines + newline), time.monotonic()
        new_lines = lines.decode(errors="replace").splitlines()
        if not new_lines and now - last_output >= _QUIET_SECONDS:
            new_lines = [f"still pulling, after {duration_text(now - start)}"]
        for line in new_lines:
            progress("pull", line)
            last_output = now
