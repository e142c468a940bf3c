"""Ctrl-C never leaves a block open."""

import pytest

from support.library import run_python

pytestmark = pytest.mark.thorough("guard")

BLOCKS = ["workspace", "tn.scope()", "tn.budget('1GiB')"]

PRELUDE = """
        import random, signal, sys
        from numpy._core.multiarray import get_handler_name
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        workspace = tn.Workspace(cycles=2)
"""


@pytest.mark.parametrize("block", BLOCKS)
def test_interrupt_during_the_last_operator_ends_the_block(block):
    output = run_python(f"""{PRELUDE}
        import ctypes
        class Slow:  # leaves a signal pending, as a long operator does
            __neg__ = staticmethod(ctypes.pythonapi.PyErr_SetInterrupt)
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
        rng, handlers, armed, caught = random.Random(0), set(), False, 0
        def interrupt(number, frame):
            if armed:
                raise KeyboardInterrupt
        def loop():
            for _ in range(200):  # not endless, since Python drops an error in a finalizer
                with {block}:
                    np.empty(1)
        signal.signal(signal.SIGALRM, interrupt)
        sys.unraisablehook = id
        for _ in range(2000):
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 1e-4))
                loop()
                armed = False
            except KeyboardInterrupt:
                armed, caught = False, caught + 1
            handlers.add(get_handler_name())
        signal.setitimer(signal.ITIMER_REAL, 0)
        workspace.close()
        print(handlers, caught > 100)
    """)
    assert output == "{'default_allocator'} True\n"
