"""Runs one cell in a fresh environment.

A *suite* installs a wheel and starts its tests: `declared.py` as ci/matrix.toml says, and
`default.py` as the project's cibuildwheel settings say. `runner.py` watches and judges both alike.
"""
