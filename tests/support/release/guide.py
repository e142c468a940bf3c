"""Runs the commands of the guide "Release your own project", as the page gives them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support.release import ROOT, Run

PAGE = (ROOT / "docs/how-to/release-your-own-project.md").read_text()
_SETTINGS, *_SECTIONS = (
    re.findall(r"(?ms)^```sh\n(.*?)^```", section) for section in PAGE.split("\n## ")
)
VARIABLES = set(re.findall(r"(?m)^(\w+)=", *_SETTINGS))
BLOCKS = [block for section in _SECTIONS for block in section]


class Guide:
    """`variables` take the place of those that the page asks its reader to set."""

    def __init__(self, **variables):
        self.variables, self.not_run = variables, list(BLOCKS)

    def run(self, words, folder):
        """Run the one block of commands that holds these words."""
        (block,) = (each for each in BLOCKS if words in each)
        self.not_run = [each for each in self.not_run if each != block]
        env = os.environ | {name: str(value) for name, value in self.variables.items()}
        env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
        done = subprocess.run(
            ["bash", "-euc", block],
            cwd=folder,
            env=env,
            capture_output=True,
            text=True,
            check=False,
        )
        print(f"$ {block}{done.stderr}{done.stdout}")
        assert "Traceback" not in done.stderr
        return Run(done.returncode, done.stdout, done.stderr)


def svn_repository(folder):
    """Return the URL of a repository whose settings would change or drop a candidate's files."""
    subprocess.check_call(["svnadmin", "create", folder])
    properties = {
        "svn:auto-props": "*.json = svn:eol-style=CRLF\n*.asc = svn:eol-style=CRLF",
        "svn:global-ignores": "*.whl",
    }
    changes = [each for pair in properties.items() for each in ("propset", *pair, "")]
    command = ["svnmucc", "--root-url", folder.as_uri(), "--message", "Set up", *changes]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder.as_uri()
