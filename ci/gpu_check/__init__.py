"""The code of ci/gpu-check.

`pack` and `evidence` run beside tenure-release. The rest also runs on the GPU machine, and needs
only the standard library. `plugin` and `survey` run there in the tests' own environment.
"""
