"""The release pipeline: sdist > build > audit > matrix > candidate > verify > tally > publish.

Each stage reads files, writes files and imports no later stage. The `tenure-release` command is
the interface; these modules are private.
"""
