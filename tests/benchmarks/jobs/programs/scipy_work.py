"""Solvers that take their scratch memory from malloc. The argument names one."""

import sys

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.sparse.linalg

random = np.random.default_rng(0)
match sys.argv[1]:
    case "fft":
        x = random.random(2**24)
        spectrum = scipy.fft.rfft(x)
        print(scipy.fft.irfft(spectrum * spectrum.conj())[:2])
    case "splu":
        side = 550
        line = scipy.sparse.diags([-1.0, 2, -1], [-1, 0, 1], (side, side))
        grid = scipy.sparse.kronsum(line, line).tocsc()
        print(scipy.sparse.linalg.splu(grid).solve(np.ones(side * side)).sum())
    case "svd":
        print(scipy.linalg.svd(random.random((40000, 500)), full_matrices=False)[1][:2])
    case "npsvd":
        print(np.linalg.svd(random.random((40000, 500)), full_matrices=False)[1][:2])
