import pytest

from support.library import run_python

pytestmark = pytest.mark.not_in("asan", "tsan", because="their shadow memory is anonymous too")

# The child has 64 MiB, and its own child at first shares them and then writes to them. Each line
# is the tree's growth in units of 64 MiB.
SCRIPT = """
import mmap, os, time
from _tenure_run.tree import Tree
(ready, tell), (proceed, allow) = os.pipe(), os.pipe()

def step():
    os.write(tell, b".")
    os.read(proceed, 1)

def fill():
    for offset in range(0, len(data), mmap.PAGESIZE): data[offset] = 1

tree = Tree()
tree.measure()
before = tree.anonymous
if not os.fork():
    data = mmap.mmap(-1, 2**26, mmap.MAP_PRIVATE)
    fill(), step()
    if not os.fork():
        step(), fill(), step(), os._exit(0)
    os.wait(), step(), os._exit(0)
for expected in 1, 1, 2, 1:
    os.read(ready, 1)
    for _ in range(300 if expected == 2 else 1):  # copied pages are found only from time to time
        tree.measure()
        if (growth := round((tree.anonymous - before) / 2**26)) == expected: break
        time.sleep(0.1)
    print(len(tree.resident), growth)
    os.write(allow, b".")
"""


def test_page_counts_once_while_it_is_shared_and_twice_when_it_is_copied():
    assert run_python(SCRIPT).splitlines() == ["1 1", "2 1", "2 2", "1 1"]
