"""Loops of temporaries. Each is written twice, with the same arithmetic in the same order: `plain`
as people write NumPy, and `by_hand` with `out=`, in place, on as few buffers as it can.

A workload takes the bytes of one temporary, and returns those two functions. Both return an array.
Where the work is all elementwise, `plain` is a `partial` of a function of the arrays.
"""

from functools import partial

import numpy as np


def _uniform(count, shape, low=1.0, high=2.0, dtype=np.float64):
    rng = np.random.default_rng(0)
    return [rng.uniform(low, high, shape).astype(dtype, copy=False) for _ in range(count)]


def chain(size):
    a, b, c = _uniform(3, size // 8)
    x, y = np.empty_like(a), np.empty_like(a)

    def plain(a, b, c):
        return (a * b + c) * (a - b) / (c + 2.0)

    def by_hand():
        np.add(np.multiply(a, b, out=x), c, out=x)
        np.multiply(x, np.subtract(a, b, out=y), out=x)
        return np.divide(x, np.add(c, 2.0, out=y), out=x)

    return partial(plain, a, b, c), by_hand


def stencil(size):
    """One step of heat diffusion on a square grid."""
    side = round((size // 8) ** 0.5)
    (u,) = _uniform(1, (side + 2, side + 2))
    centre, north, south = u[1:-1, 1:-1], u[:-2, 1:-1], u[2:, 1:-1]
    west, east = u[1:-1, :-2], u[1:-1, 2:]
    x, y = np.empty((side, side)), np.empty((side, side))

    def plain(centre, north, south, west, east):
        return (north + south + west + east - centre * 4.0) * 0.1 + centre

    def by_hand():
        np.add(np.add(np.add(north, south, out=x), west, out=x), east, out=x)
        np.subtract(x, np.multiply(centre, 4.0, out=y), out=x)
        return np.add(np.multiply(x, 0.1, out=x), centre, out=x)

    return partial(plain, centre, north, south, west, east), by_hand


def black_scholes(size):
    """European calls, with the usual tanh approximation of the normal distribution."""
    price, strike, years = _uniform(3, size // 8)
    rate, volatility = 0.02, 0.3
    drift = rate + volatility**2 / 2
    d, x, y = np.empty_like(price), np.empty_like(price), np.empty_like(price)

    def normal(z):
        return (np.tanh((z * z * 0.0357 + 0.7979) * z) + 1.0) * 0.5

    def plain(price, strike, years):
        spread = np.sqrt(years) * volatility
        d1 = (np.log(price / strike) + years * drift) / spread
        return normal(d1) * price - normal(d1 - spread) * (np.exp(years * -rate) * strike)

    def normal_into(out, z):
        np.add(np.multiply(np.multiply(z, z, out=out), 0.0357, out=out), 0.7979, out=out)
        np.tanh(np.multiply(out, z, out=out), out=out)
        return np.multiply(np.add(out, 1.0, out=out), 0.5, out=out)

    def by_hand():
        np.multiply(np.sqrt(years, out=y), volatility, out=y)
        np.log(np.divide(price, strike, out=d), out=d)
        np.divide(np.add(d, np.multiply(years, drift, out=x), out=d), y, out=d)
        np.multiply(normal_into(x, d), price, out=x)
        normal_into(y, np.subtract(d, y, out=d))
        np.multiply(np.exp(np.multiply(years, -rate, out=d), out=d), strike, out=d)
        return np.subtract(x, np.multiply(y, d, out=y), out=x)

    return partial(plain, price, strike, years), by_hand


def tone_mapping(size):
    """An image of float32 gets a gain for each column, a knee and a limit, and becomes bytes."""
    (image,) = _uniform(1, (max(size // 4096, 1), min(size // 4, 1024)), 0, 1, np.float32)
    (gain,) = _uniform(1, image.shape[1], dtype=np.float32)
    x, y = np.empty_like(image), np.empty_like(image)
    bright, pixels = np.empty(image.shape, bool), np.empty(image.shape, np.uint8)

    def plain(image, gain):
        level = image * gain
        level = np.where(level > 0.8, level * 0.25 + 0.6, level)
        return np.clip(level * 255, 0, 255).astype(np.uint8)

    def by_hand():
        np.greater(np.multiply(image, gain, out=x), 0.8, out=bright)
        np.putmask(x, bright, np.add(np.multiply(x, 0.25, out=y), 0.6, out=y))
        np.clip(np.multiply(x, 255, out=x), 0, 255, out=x)
        np.copyto(pixels, x, casting="unsafe")
        return pixels

    return partial(plain, image, gain), by_hand


def chi_squared(size):
    measured, model, error = _uniform(3, size // 8)
    x = np.empty_like(measured)

    def plain(measured, model, error):
        return np.sum(((measured - model) / error) ** 2)

    def by_hand():
        np.divide(np.subtract(measured, model, out=x), error, out=x)
        return np.square(x, out=x).sum()

    return partial(plain, measured, model, error), by_hand


def mlp(size):
    """Forward and backward through one hidden layer, whose activations have that size."""
    inputs, width, outputs = 32, 128, 8
    batch = size // (4 * width)
    x, target, w1, bias, w2 = (
        _uniform(1, shape, -1, 1, np.float32)[0]
        for shape in [(batch, inputs), (batch, outputs), (inputs, width), width, (width, outputs)]
    )
    h, back, active = (np.empty((batch, width), dtype) for dtype in (np.float32, np.float32, bool))
    e, g1, g2 = np.empty_like(target), np.empty_like(w1), np.empty_like(w2)

    def plain():
        hidden = np.maximum(x @ w1 + bias, 0)
        error = hidden @ w2 - target
        gradients = hidden.T @ error, x.T @ (error @ w2.T * (hidden > 0))
        return gradients[1]

    def by_hand():
        np.maximum(np.add(np.matmul(x, w1, out=h), bias, out=h), 0, out=h)
        np.subtract(np.matmul(h, w2, out=e), target, out=e)
        np.matmul(h.T, e, out=g2)
        np.multiply(np.matmul(e, w2.T, out=back), np.greater(h, 0, out=active), out=back)
        return np.matmul(x.T, back, out=g1)

    return plain, by_hand


WORKLOADS = {"chain": chain, "stencil": stencil, "Black-Scholes": black_scholes, "MLP step": mlp}


def doubling():
    array = np.ones(1000)
    for _ in range(12):
        array = np.concatenate([array, array])


def random_sizes():
    rng, held = np.random.default_rng(0), [None] * 50
    for _ in range(2000):
        held[rng.integers(len(held))] = np.ones(int(2 ** rng.uniform(8, 20)), np.uint8)


# Steps whose gaps are hard to fill, since no array is ever moved.
IRREGULAR = {"an array that doubles": doubling, "random sizes and lifetimes": random_sizes}
