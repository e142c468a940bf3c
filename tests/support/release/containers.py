"""A machine whose Podman and Docker are both tests/doubles/podman, so that no real one is asked."""

import json
import os
import sys

from support.release import ROOT

PROGRAMS = ("podman", "docker")


class Containers:
    """Both programs work, and neither has the image."""

    def __init__(self, state, monkeypatch):
        self.state, self._monkeypatch = state, monkeypatch
        (state / "bin").mkdir(parents=True)
        (state / "bin/python3").symlink_to(sys.executable)
        (state / "calls").touch()
        for program in PROGRAMS:
            (state / "bin" / program).symlink_to(ROOT / "tests/doubles/podman")
            (state / f"{program}.image").touch()
        monkeypatch.setenv("PATH", str(state / "bin"), prepend=os.pathsep)
        monkeypatch.setenv("CONTAINERS_DOUBLE", str(state))
        for variable in "TENURE_RELEASE_ENGINE", "TENURE_RELEASE_IMAGE":
            monkeypatch.delenv(variable, raising=False)

    def give_image(self, program="podman", platform="linux/amd64", identifier="sha256:1"):
        (self.state / f"{program}.image").write_text(f"{platform} {identifier}")

    def fail(self, fault):
        self._monkeypatch.setenv("CONTAINERS_FAULT", fault)

    def calls(self, *actions):
        """Each is the program, the action and the arguments."""
        calls = map(json.loads, (self.state / "calls").read_text().splitlines())
        return [call for call in calls if call[1] in actions]
