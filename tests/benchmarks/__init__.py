"""Tenure's speed and memory targets, measured side by side: `nox -s bench`."""
