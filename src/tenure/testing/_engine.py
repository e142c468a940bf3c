"""Stands for the engine in a checkout. A wheel has a copy of the package in place of this file."""

from tenure_leaks._engine import *  # noqa: F403
