"""The code of ci/gpu-check.

`pack` and `evidence` import tenure-release. The other modules also run on the GPU machine, so they
need only the standard library. There, `plugin` and `preflight` run in the tests' own environment.
"""
