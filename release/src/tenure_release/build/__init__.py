"""Makes the sdist, builds wheels from it, and rebuilds them to compare the bytes.

The host engine builds on this machine, and the cibuildwheel engine as cibuildwheel does. A project
with `packaging/` pins its toolchain, so both give it the same bytes. Any other project is built by
its own backend and its own cibuildwheel settings.
"""

from tenure_release.build.delivery import deliver, require_own
from tenure_release.build.engines import ENGINES, Engine, choose_engine
from tenure_release.build.images import PULL_SECONDS
from tenure_release.build.rebuild import can_rebuild, rebuild_differences, rebuild_obstacle
from tenure_release.build.sdist import make_sdist
from tenure_release.build.wheels import build_wheels, rebuild_wheel

__all__ = [
    "ENGINES",
    "PULL_SECONDS",
    "Engine",
    "build_wheels",
    "can_rebuild",
    "choose_engine",
    "deliver",
    "make_sdist",
    "rebuild_differences",
    "rebuild_obstacle",
    "rebuild_wheel",
    "require_own",
]
