"""The release pipeline: build > audit > matrix > candidate > verify > tally > publish.

Each stage is a package that reads files, writes files and imports no later stage. `pipeline`
chains the stages up to a signed candidate, and the other packages hold what the stages share.
The `tenure-release` command, in `cli`, is the only interface: all of these modules are private.
"""
