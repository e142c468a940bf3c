"""Runs this machine's programs. If one is absent or fails, the mode cannot run here."""

import os
import shutil
import subprocess
from pathlib import Path


class Missing(Exception):
    pass


def need(program: str, package: str) -> str:
    if not (found := shutil.which(program)):
        raise Missing(f"{program} is not on PATH: install {package}")
    return found


def run(action: str, *command: str | Path, **variables: str) -> str:
    env = os.environ | variables
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        last_words = [f"status {done.returncode}", *done.stderr.strip().splitlines()][-1]
        raise Missing(f"cannot {action}: {last_words}")
    return done.stdout.strip()
