"""The `tenure` command."""

from _tenure_run import options


def main() -> int:
    given = options.parse(None)
    if given.supervised:
        from _tenure_run.supervisor import supervise

        return supervise(given)
    from tenure._cli import main as run_in_this_process

    return run_in_this_process()
