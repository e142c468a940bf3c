"""Two workers hold large arrays at the same time. The argument is the start method."""

import multiprocessing
import sys
import time

import numpy as np


def work(seed):
    x = np.random.default_rng(seed).random(30_000_000)
    y = np.sqrt(x)
    time.sleep(1)
    return float((x * y).sum())


if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        print(pool.map(work, range(2)))
