"""Fetches a hosted candidate."""

import urllib.request
from http.client import HTTPException
from pathlib import Path
from urllib.parse import quote

from tenure_release import records
from tenure_release.archives import MAX_UNPACKED_BYTES, is_inside
from tenure_release.candidate.manifest import MANIFEST, Manifest
from tenure_release.console import progress
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.gpg import private_keyring
from tenure_release.indexes import checked_base_url, is_loopback


def download_candidate(url: str, keys: Path, folder: Path) -> Path:
    """Fetch the manifest, and once its signature holds, the files that it lists."""
    url = checked_base_url(url, "the candidate's URL")
    for name in (MANIFEST, f"{MANIFEST}.asc"):
        _fetch(url, name, folder, records.MAX_MIB * 2**20)
    with private_keyring() as keyring:
        keyring.import_keys(keys)
        keyring.signer(folder / MANIFEST)
    names = records.read_record(folder / MANIFEST, Manifest).files
    progress("verify", f"downloading {len(names)} files from {url}")
    for name in names:
        if not is_inside(name):
            raise CheckFailed(f"the manifest lists a file outside the candidate: {name!r}")
        _fetch(url, name, folder, MAX_UNPACKED_BYTES)
    return folder


def _fetch(base: str, name: str, folder: Path, limit: int) -> None:
    url, path = base + quote(name), folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({} if is_loopback(base) else None)
    )
    try:
        with opener.open(url, timeout=60) as response, path.open("wb") as file:
            while chunk := response.read(2**20):
                file.write(chunk)
                if file.tell() > limit:
                    raise BadInput(f"{url} is larger than the limit of {limit // 2**20} MiB")
    except (OSError, HTTPException, ValueError) as error:
        raise BadInput(
            f"cannot download {url}: {error}",
            tip="Check the address and the network, and that the whole folder is hosted there.",
        ) from None
