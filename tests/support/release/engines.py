"""Stubs of `podman` and `docker`, so that no test asks a real one, or pulls an image.

They answer questions about images and record every call. They cannot create a container:
tests/release/container does that, on Docker.
"""

import os

from support.release import MACHINE, OTHER_MACHINE

PROGRAMS = ("podman", "docker")
_PLATFORMS = {"x86_64": "linux/amd64", "aarch64": "linux/arm64"}
PLATFORM, OTHER_PLATFORM = _PLATFORMS.get(MACHINE), _PLATFORMS[OTHER_MACHINE]

# PROGRAM.image holds the platform and id of whatever image is asked for, or is empty until a pull.
STUB = r"""#!/bin/sh
state=${0%/bin/*} program=${0##*/}
image=$state/$program.image
(IFS='|'; echo "$program|$*") >>"$state/calls"
case $1 in
--version | version)
    part='{"Version": "5.0.0", "ApiVersion": "1.41"}'
    echo "{\"Client\": $part, \"Server\": $part}" ;;
images) [ ! -s "$image" ] || echo quay.io/pypa/manylinux_2_28_x86_64 ;;
image) [ -s "$image" ] && case $5 in *Id*) cat "$image" ;; *) cut -d' ' -f1 "$image" ;; esac ;;
pull)
    echo "Copying blob 1 of 2"
    case $CONTAINERS_FAULT in
    "pull fails") echo "Error: the registry does not answer" >&2; exit 1 ;;
    "pull hangs") echo $$ >"$state/pid"; exec sleep 60 ;;
    esac
    echo "$3 sha256:1" >"$image" ;;
run) [ "$CONTAINERS_FAULT" != "run fails" ] || { echo "exec format error" >&2; exit 1; } ;;
*) echo "Error: a stub has no containers" >&2; exit 1 ;;
esac
"""


class StubEngines:
    """Both programs work, and neither has an image."""

    def __init__(self, state, monkeypatch):
        self.state, self._monkeypatch = state, monkeypatch
        (state / "bin").mkdir(parents=True)
        (state / "calls").touch()
        for program in PROGRAMS:
            (state / "bin" / program).write_text(STUB)
            (state / "bin" / program).chmod(0o755)
        monkeypatch.setenv("PATH", str(state / "bin"), prepend=os.pathsep)
        for variable in "TENURE_RELEASE_ENGINE", "TENURE_RELEASE_IMAGE":
            monkeypatch.delenv(variable, raising=False)

    def give_image(self, program="podman", platform=PLATFORM):
        (self.state / f"{program}.image").write_text(f"{platform} sha256:1\n")

    def fail(self, fault):
        """The fault is "pull fails", "pull hangs" or "run fails"."""
        self._monkeypatch.setenv("CONTAINERS_FAULT", fault)

    def calls(self, *actions):
        """Each is the program, the action and the arguments."""
        calls = (line.split("|") for line in (self.state / "calls").read_text().splitlines())
        return [call for call in calls if call[1] in actions]
