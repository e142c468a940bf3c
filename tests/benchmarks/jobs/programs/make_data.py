"""Writes the two tables that pandas_merge.py and polars_features.py read."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

EVENTS, USERS = 3_000_000, 200_000


def names(prefix, numbers):
    return compute.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


random = np.random.default_rng(0)
events = {
    "user": names("user_", random.integers(0, USERS, EVENTS)),
    "url": names("https://shop.example/products/item/", random.integers(0, 10**6, EVENTS)),
    "qty": random.integers(1, 9, EVENTS),
    "price": random.random(EVENTS).round(3),
}
users = {
    "user": names("user_", np.arange(USERS)),
    "city": names("city_of_", random.integers(0, 500, USERS)),
    "age": random.integers(18, 80, USERS),
}
Path("data").mkdir(exist_ok=True)
csv.write_csv(pa.table(events), "data/ev.csv")
csv.write_csv(pa.table(users), "data/us.csv")
