"""Virtual environments with pinned packages: the build toolchain, and installed wheels to test."""
