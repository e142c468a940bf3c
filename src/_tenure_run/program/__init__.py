"""Starts the program, and stands in for it towards the shell."""
