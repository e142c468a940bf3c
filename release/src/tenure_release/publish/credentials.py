"""Reads the upload credentials from the environment. They are sent only to the index."""

import os

from tenure_release.errors import BadInput
from tenure_release.network.web import AccessDenied


def credentials_error(url: str, answer: AccessDenied) -> BadInput:
    return BadInput(
        f"{url} refuses the credentials\n{answer}",
        tip="Check TWINE_USERNAME and TWINE_PASSWORD, and that they may upload this project.",
    )


def basic_auth() -> tuple[bytes, bytes] | None:
    name, password = (os.environ.get(f"TWINE_{each}") for each in ("USERNAME", "PASSWORD"))
    return (os.fsencode(name or "__token__"), os.fsencode(password)) if password else None


def uses_trusted_publishing() -> bool:
    """Whether this is a GitHub job that has an identity token, and no password."""
    return "ACTIONS_ID_TOKEN_REQUEST_URL" in os.environ and not basic_auth()
