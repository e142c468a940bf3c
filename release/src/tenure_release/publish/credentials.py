"""The caller's credentials, which go to the index and nowhere else."""

import base64
import os
import re

from tenure_release.errors import BadInput

_TOKENS = r"pypi-[\w-]{20,}|(?<=Basic )[\w+/=]{8,}"  # twine may also have one from a keyring
_LONGEST_NAME = 20  # some indexes take the token as the user's name


def refused(url: str) -> BadInput:
    return BadInput(
        f"{url} refuses the credentials",
        tip="Check TWINE_USERNAME and TWINE_PASSWORD, and that they may upload this project.",
    )


def basic_auth() -> tuple[bytes, bytes] | None:
    name, password = (os.environ.get(f"TWINE_{each}") for each in ("USERNAME", "PASSWORD"))
    return (os.fsencode(name or "__token__"), os.fsencode(password)) if password else None


def without_secrets(text: str) -> str:
    """For what a server said, which may repeat what it was sent."""
    patterns = [_TOKENS]
    if auth := basic_auth():
        secrets = [base64.b64encode(b":".join(auth)), auth[1]]
        secrets += [auth[0]] if len(auth[0]) > _LONGEST_NAME else []
        letters = ("".join(os.fsdecode(each).split()) for each in secrets)
        patterns += [r"\s*".join(map(re.escape, each)) for each in letters if each]  # if wrapped
    return re.sub("|".join(patterns), "***", text)
