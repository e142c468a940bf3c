"""A project's settings, read from its TOML files into frozen dataclasses.

Each kind of file has a module, and all of them read through `table.py`.
"""
