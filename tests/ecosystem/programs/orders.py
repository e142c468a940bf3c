"""A pandas job."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
orders = pd.DataFrame({"shop": rng.integers(500, size=400_000), "price": rng.random(400_000)})
shops = pd.DataFrame(rng.random((500, 24))).add_prefix("rate").rename_axis("shop").reset_index()
joined = orders.merge(shops, on="shop")  # the peak
totals = joined.groupby("shop")[["price", "rate0"]].sum()
print(totals.sort_values("price").tail(3).to_csv())
