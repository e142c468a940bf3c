"""Uploads one file with twine, and explains a failure.

twine is used as a library, because its command hides the index's response, has no time limit, and
repeats a failed upload without a pause.
"""

import functools
import os
import re
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests

from tenure_release.errors import BadInput, CheckFailed, ReleaseError
from tenure_release.network import web
from tenure_release.network.retry import TransientError, count_progress
from tenure_release.network.urls import is_loopback
from tenure_release.publish.attestations import Attestation
from tenure_release.publish.credentials import credentials_error

_RERUN_TIP = "Run this again: it skips the files that have arrived."


class NameTaken(CheckFailed):
    """The index says that it already has a file of this name."""


def uploader(url: str, *, rehearsal: bool) -> Callable[[Path, list[Attestation] | None], None]:
    """Return a function that makes one attempt to upload a file, with any attestations."""
    # These are slow to import, and no other command needs them.
    import rich
    from twine import exceptions, package, settings

    rich.reconfigure(quiet=True)  # twine prints with it
    name, password = (os.environ.get(f"TWINE_{each}") or None for each in ("USERNAME", "PASSWORD"))
    if rehearsal:  # never send real credentials to a throwaway server
        name = password = "rehearsal"

    @functools.cache  # they hold trusted publishing's token, which serves for many files
    def shared_settings() -> settings.Settings:
        chosen = settings.Settings(
            repository_url=url,
            username=name,
            password=password,
            cacert=os.environ.get("TWINE_CERT"),
            config_file=os.devnull,
            non_interactive=True,
            disable_progress_bar=True,
        )
        chosen.check_repository_url()
        return chosen

    def upload(file: Path, attestations: list[Attestation] | None) -> None:
        problem = f"cannot upload {file.name} to {url}"
        with web.without_secrets() as sent, web.network_errors(problem, _RERUN_TIP):
            try:
                repository = shared_settings().create_repository()
                with repository.session as session:
                    session.trust_env = not is_loopback(url)  # no proxy can reach it
                    session.mount(url.partition(":")[0] + "://", _Adapter(sent))
                    content = package.PackageFile.from_filename(str(file), None)
                    content.attestations = attestations
                    repository.upload(content)
            except requests.HTTPError as error:  # also from trusted publishing's own requests
                if error.response is None:
                    raise
                raise _explain(problem, url, error.response) from None
            except exceptions.NonInteractive:
                tip = "Set TWINE_USERNAME and TWINE_PASSWORD."
                raise BadInput(f"{problem} without credentials", tip=tip) from None
            except exceptions.TwineException as error:
                raise CheckFailed(f"{problem}: {error}", tip=_RERUN_TIP) from None

    return upload


class _Adapter(web.Adapter):
    """Reports an upload's progress, and raises on an error status before twine can retry it."""

    def send(self, request: Any, *_: Any, **options: Any) -> requests.Response:
        read = request.body.read

        def counted(size: int = -1) -> bytes:
            chunk: bytes = read(size)
            count_progress(len(chunk))
            return chunk

        request.body.read = counted
        options["timeout"] = web.TIMEOUT_SECONDS
        response = super().send(request, **options)
        if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
            raise requests.HTTPError(response=response)
        return response


def _explain(problem: str, url: str, response: requests.Response) -> ReleaseError:
    with response:
        error = web.error_for(problem, response, _RERUN_TIP)
    if isinstance(error, TransientError):
        return error
    if isinstance(error, web.AccessDenied):
        return credentials_error(url, error)
    if response.is_redirect:
        target = response.headers["Location"]
        return CheckFailed(f"{error}, to {target}", tip="Check --repository-url.")
    taken = response.status_code == HTTPStatus.CONFLICT or re.search("already exist", str(error))
    kind = NameTaken if taken else CheckFailed
    return kind(str(error), tip=f"Fix that first. {_RERUN_TIP}")
