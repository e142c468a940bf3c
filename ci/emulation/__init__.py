"""Fetches and starts the other systems that the modes of matrix.toml run on.

Everything is unpacked into a cache. Nothing needs root, and nothing changes the system.
"""
