"""The `tenure` command."""

import sys

from _tenure_run import options


def main() -> int:
    given = options.parse(sys.argv[1:])
    if given.need_supervisor:
        from _tenure_run.supervisor import supervise

        supervise(given)
    from tenure._cli import main as run_in_this_process

    return run_in_this_process()
