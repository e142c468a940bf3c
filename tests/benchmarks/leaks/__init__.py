"""The leak finders: on planted leaks, on published ones, and on whole test suites."""
