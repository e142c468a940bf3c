"""Suites that plant a fault in a copy of the source, and check that the tests find it."""
