"""Ordinary programs, unchanged, under `tenure run --memory` and `--report`."""
