"""`pytest --leaks`, which finds the leaks in a native package with its existing tests.

The suite first runs as it would without the option, and `_gate` notes which tests pass. It then
starts a second pytest process, in which `_checker` repeats those tests. So a repeat cannot change
any test's outcome, even if it crashes, hangs or spoils a fixture.
"""
