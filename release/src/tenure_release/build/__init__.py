"""Builds wheels from the sdist, with either of two engines, to the same bytes."""

from tenure_release.build.engines import ENGINES, Engine, choose_engine
from tenure_release.build.wheels import build_wheel, rebuild_wheel

__all__ = ["ENGINES", "Engine", "build_wheel", "choose_engine", "rebuild_wheel"]
