"""Modules that are copied into a cell's environment. They must run on Python 3.8."""
