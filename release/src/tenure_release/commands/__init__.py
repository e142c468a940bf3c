"""One function for each command. Its docstring is its help, and it returns the exit status."""
