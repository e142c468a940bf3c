"""The matrix's own test: `nox -s matrix_selftest`."""
