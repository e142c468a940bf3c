"""Leaks that other projects have published, and the releases that have them."""
