"""Workers send arrays back, which the parent unpickles and keeps."""

import multiprocessing
import time

import numpy as np


def work(seed):
    return np.random.default_rng(seed).random(4_000_000)


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(2) as pool:
        parts = pool.map(work, range(20), 1)
    print(sum(part.sum() for part in parts))
    time.sleep(0.3)
