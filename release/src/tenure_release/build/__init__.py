"""Makes the sdist, and builds wheels from it.

The host engine builds on this machine and the cibuildwheel engine in a container. Both give the
same bytes.
"""

from tenure_release.build.engines import ENGINES, Engine, choose_engine
from tenure_release.build.images import PULL_SECONDS
from tenure_release.build.wheels import build_wheel, rebuild_wheel

__all__ = ["ENGINES", "PULL_SECONDS", "Engine", "build_wheel", "choose_engine", "rebuild_wheel"]
