"""Cross-validates a pipeline. The argument is the number of joblib's workers."""

import sys

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

random = np.random.default_rng(0)
x = random.random((150_000, 20))
y = x[:, 0] * x[:, 1] + random.random(len(x))
model = make_pipeline(PolynomialFeatures(2), StandardScaler(), Ridge())
print(cross_val_score(model, x, y, cv=2, n_jobs=int(sys.argv[1])).round(8))
