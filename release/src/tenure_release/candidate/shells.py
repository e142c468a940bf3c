"""Spells the commands of a call to vote for each system's shell."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from urllib.parse import quote

_BARE = re.compile(r"[A-Za-z0-9_./:=+%-]+")
# PowerShell reads typographic quotes as quotes, and its version 5 drops a " from an argument.
_QUOTES = re.compile("['\"\u2018-\u201e]")


def words(*texts: str) -> str:
    """Quote arguments for sh, bash, zsh and PowerShell alike.

    These shells escape a quotation mark in different ways. Only a URL can hold one, so it is
    percent-encoded instead.
    """
    plain = (_QUOTES.sub(lambda mark: quote(mark[0]), text) for text in texts)
    return " ".join(text if _BARE.fullmatch(text) else f"'{text}'" for text in plain)


class Shell(ABC):
    curl: str

    @abstractmethod
    def installs(self, platform: str) -> bool:
        """Whether a system with this shell might install a wheel with this platform tag."""

    @abstractmethod
    def environment(self, folder: str, python: str | None = None) -> str:
        """Make an empty virtual environment, with that version of Python if it is installed."""

    @abstractmethod
    def program(self, environment: str, name: str) -> str:
        """Return the path of a program in a virtual environment."""

    @abstractmethod
    def private_folder(self, name: str) -> str: ...

    @abstractmethod
    def chain(self, first: str, second: str) -> Iterator[str]:
        """Run `second` only if `first` succeeds."""

    @abstractmethod
    def check_sha256(self, file: str, sha256: str) -> Iterator[str]: ...

    @abstractmethod
    def check_sha512(self, file: str) -> Iterator[str]:
        """Compare `file` with `file`.sha512."""


class Posix(Shell):
    """sh, bash or zsh, on Linux or macOS."""

    curl = "curl"

    def installs(self, platform: str) -> bool:
        return not platform.startswith("win")

    def environment(self, folder: str, python: str | None = None) -> str:
        make = f"-m venv --clear {words(folder)}"
        return f"python{python} {make} || python3 {make}" if python else f"python3 {make}"

    def program(self, environment: str, name: str) -> str:
        return words(f"{environment}/bin/{name}")

    def private_folder(self, name: str) -> str:
        return f"mkdir -m 700 {words(name)}"

    def chain(self, first: str, second: str) -> Iterator[str]:
        yield from (f"{first} &&", f"  {second}")

    def check_sha256(self, file: str, sha256: str) -> Iterator[str]:
        yield f"echo {words(f'{sha256}  {file}')} > {words(f'{file}.sha256')}"
        yield self._check(file, 256)

    def check_sha512(self, file: str) -> Iterator[str]:
        yield self._check(file, 512)

    def _check(self, file: str, bits: int) -> str:
        """macOS may have only shasum, and Linux may have only the other."""
        sums = words(f"{file}.sha{bits}")
        return f"sha{bits}sum -c {sums} || shasum -a {bits} -c {sums}"


class PowerShell(Shell):
    """Version 5.1, which comes with Windows, or a later one."""

    curl = "curl.exe"  # in 5.1, `curl` is another command

    def installs(self, platform: str) -> bool:
        return platform == "any" or platform.startswith("win")

    def environment(self, folder: str, python: str | None = None) -> str:
        return f"py -m venv --clear {words(folder)}"  # a rebuild needs Linux, so any Python will do

    def program(self, environment: str, name: str) -> str:
        path = words(f"./{environment}/Scripts/{name}").replace("/", "\\")
        return f"& {path}" if path.startswith("'") else path

    def private_folder(self, name: str) -> str:
        return f"mkdir {words(name)}"

    def chain(self, first: str, second: str) -> Iterator[str]:
        yield from (first, f"if ($?) {{ {second} }}")

    def check_sha256(self, file: str, sha256: str) -> Iterator[str]:
        yield f"(Get-FileHash {words(file)}).Hash -eq '{sha256}'"

    def check_sha512(self, file: str) -> Iterator[str]:
        listed = f"(Get-Content {words(f'{file}.sha512')}).Split()[0]"
        yield f"(Get-FileHash -Algorithm SHA512 {words(file)}).Hash -eq {listed}"
