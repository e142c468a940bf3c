"""Fetches a hosted candidate."""

import contextlib
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from tenure_release import records, web
from tenure_release.archives import MAX_UNPACKED_BYTES, is_inside
from tenure_release.candidate.manifest import MANIFEST
from tenure_release.console import progress
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.gpg import private_keyring
from tenure_release.indexes import checked_base_url
from tenure_release.process import in_parallel
from tenure_release.verify.integrity import signed_manifest

_PATIENCE_SECONDS = 3
_AT_ONCE = 4


def download_candidate(url: str, keys: Path, expect: str | None, folder: Path) -> Path:
    """Fetch the manifest, and once its signature holds, the files that it lists. One that the
    server lacks is left out, for the check to name. A file: URL is used where it is."""
    url = checked_base_url(url, "the candidate's URL")
    if (parts := urlsplit(url)).scheme == "file":
        return Path(url2pathname(parts.path))
    with private_keyring() as keyring:
        keyring.import_keys(keys)
        for name in (MANIFEST, f"{MANIFEST}.asc"):
            _fetch(url, name, folder, records.MAX_MIB * 2**20)
        if not (folder / MANIFEST).exists():
            raise BadInput(f"there is no {url}{MANIFEST}", tip="Take the address from the call.")
        names = signed_manifest(folder, keyring, expect)[0].files
    for name in names:
        if not is_inside(name):
            raise CheckFailed(f"the manifest lists a file outside the candidate: {name!r}")
    progress("verify", f"downloading {len(names)} files from {url}")
    in_parallel(lambda name: _fetch(url, name, folder, MAX_UNPACKED_BYTES), names, _AT_ONCE)
    return folder


def _fetch(base: str, name: str, folder: Path, limit: int) -> None:
    def attempt() -> None:
        with contextlib.suppress(web.Absent), web.get(base + quote(name)) as response:
            web.save(response, folder / name, limit)

    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    try:
        web.patiently("verify", _PATIENCE_SECONDS, attempt)
    except web.Passing as fault:  # which says nothing of the candidate
        raise BadInput(str(fault), tip=fault.tip) from None
