import gc

import pytest


@pytest.fixture(autouse=True)
def no_old_garbage():
    """An earlier test's arrays must not leave the ledger in the middle of this one."""
    gc.collect()
    gc.freeze()  # which keeps the next collection quick
