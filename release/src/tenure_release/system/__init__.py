"""This machine: its files, the programs that the pipeline runs, git and gpg."""
