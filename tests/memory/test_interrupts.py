"""Ctrl-C never leaves a block open."""

import pytest

from support.library import run_python

BLOCKS = ["workspace", "tn.scope()", "tn.budget('1GiB')"]

PRELUDE = """
        import random, signal, sys
        from numpy._core.multiarray import get_handler_name
        for number in signal.SIGINT, signal.SIGALRM:  # a background job ignores the first
            signal.signal(number, signal.default_int_handler)
        sys.unraisablehook = lambda lost: signal.setitimer(signal.ITIMER_REAL, 1e-4)
        workspace = tn.Workspace(cycles=2)
"""


@pytest.mark.parametrize("block", BLOCKS)
def test_interrupt_during_the_last_operator_ends_the_block(block):
    output = run_python(f"""{PRELUDE}
        import ctypes, functools
        class Slow:  # leaves a signal pending, as a long operator does
            __neg__ = functools.partial(ctypes.pythonapi.PyErr_SetInterrupt)
        slow = Slow()
        try:
            with {block}:
                array = tn.ones(1)
                result = -slow
        except KeyboardInterrupt:
            workspace.close()
            print(array.disposed or "budget" in {block!r}, get_handler_name())
    """)
    assert output == "True default_allocator\n"


@pytest.mark.parametrize("block", BLOCKS)
def test_interrupt_at_any_moment_leaves_no_block_open(block):
    output = run_python(f"""{PRELUDE}
        rng, handlers = random.Random(0), set()
        def loop():
            while True:
                with {block}:
                    np.empty(1)
        for _ in range(2000):
            try:
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 1e-4))
                loop()
            except KeyboardInterrupt:
                pass
            handlers.add(get_handler_name())
        workspace.close()
        print(handlers)
    """)
    assert output == "{'default_allocator'}\n"
