"""Joins and groups two tables of strings. With an argument, Arrow also reads them."""

import sys

import pandas as pd

options = {"engine": "pyarrow", "dtype_backend": "pyarrow"} if sys.argv[1:] else {}
events = pd.read_csv("data/ev.csv", **options)
users = pd.read_csv("data/us.csv", **options)
both = events.merge(users, on="user")
both["rev"] = both.qty * both.price
both["item"] = both.url.str.upper()
cities = both.groupby("city").agg(rev=("rev", "sum"), n=("item", "nunique"))
print(round(cities.rev.sum(), 3), cities.n.sum())
