"""Downloads a hosted candidate."""

import contextlib
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from tenure_release.archives.reading import MAX_UNPACKED_BYTES, is_inside
from tenure_release.candidate.manifest import MANIFEST
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence import records
from tenure_release.network import web
from tenure_release.network.retry import TransientError, retry
from tenure_release.network.urls import checked_base_url
from tenure_release.output.console import progress
from tenure_release.system.files import digest, scratch
from tenure_release.system.gpg import has_exact_armour, private_keyring
from tenure_release.system.process import in_parallel
from tenure_release.verify.integrity import signed_manifest

_PATIENCE_SECONDS = 30
_PARALLEL_DOWNLOADS = 4


class _SameWrongBytes(TransientError):
    """The server sent the same wrong bytes again, and the download was not cut short."""

    def __init__(self, message: str, path: Path) -> None:
        super().__init__(message)
        self.path = path


def download_candidate(url: str, keys: Path, expect: str | None, folder: Path) -> Path:
    """Download the manifest, check its signature, and then download the files that it lists.

    A file that the server lacks is skipped, so that `verify` reports it as missing. For a file:
    URL, this copies nothing and returns the folder that the URL names.
    """
    if url.startswith("svn"):
        raise BadInput(
            "a candidate cannot be downloaded by svn's own protocol",
            tip="Give its https address, or check it out with svn and give that folder.",
        )
    # A browser shows the address of the candidate's page.
    url = checked_base_url(url.removesuffix("/index.html"), "the candidate's URL")
    if (parts := urlsplit(url)).scheme == "file":
        return Path(url2pathname(parts.path))
    with private_keyring() as keyring:
        keyring.import_keys(keys)
        for name, is_complete in (
            (MANIFEST, _is_complete_json),
            (f"{MANIFEST}.asc", has_exact_armour),
        ):
            _fetch(url, name, folder, records.MAX_MIB * 2**20, is_complete)
        if not (folder / MANIFEST).exists():
            raise BadInput(f"there is no {url}{MANIFEST}", tip="Take the address from the call.")
        hashes = signed_manifest(folder, keyring, expect)[0].files
    for name in hashes:
        if not is_inside(name):
            raise CheckFailed(f"the manifest lists a file outside the candidate: {name!r}")
    progress("verify", f"downloading {len(hashes)} files from {url}")

    def fetch(name: str) -> None:
        _fetch(url, name, folder, MAX_UNPACKED_BYTES, lambda file: digest(file) == hashes[name])

    in_parallel(fetch, hashes, _PARALLEL_DOWNLOADS)
    return folder


def _is_complete_json(file: Path) -> bool:
    return file.read_bytes().endswith(b"\n}\n")


def _fetch(
    base: str, name: str, folder: Path, limit: int, is_complete: Callable[[Path], bool]
) -> None:
    """Retry a wrong download. If the server still sends the same wrong bytes when the time is up,
    keep them, so that `verify` reports the file as changed."""
    url, first = base + quote(name), name == MANIFEST

    def attempt(work: Path) -> Path:
        path = work / uuid.uuid4().hex
        with web.get(url) as response, path.open("wb") as file:
            file.writelines(web.chunks(response, limit))
        if is_complete(path):
            return path
        problem = f"the download of {url} is wrong, and may have been cut short"
        repeated = (kept := work / digest(path)).exists() and web.has_known_length(response)
        path.replace(kept)
        raise _SameWrongBytes(problem, kept) if repeated else TransientError(problem)

    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    try:
        with contextlib.suppress(web.NotFound), scratch() as work:
            try:
                path = retry(
                    "verify", url, _PATIENCE_SECONDS, lambda: attempt(work), first_contact=first
                )
            except _SameWrongBytes as wrong:
                path = wrong.path
            shutil.move(path, folder / name)
    except TransientError as fault:  # a network fault says nothing about the candidate
        raise BadInput(str(fault), tip=fault.tip) from None
