"""Polars, which has a private allocator, reads a table, and NumPy expands it."""

import numpy as np
import polars as pl

events = pl.scan_csv("data/ev.csv").select("qty", "price").collect(engine="streaming")
revenue = events.select(pl.col("qty") * pl.col("price")).to_series().to_numpy()
features = np.multiply.outer(revenue, np.arange(1.0, 29.0))
np.cos(features, out=features)
print(features.mean(axis=0)[:3].round(8))
