"""A scikit-learn pipeline."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

samples = np.random.default_rng(0).normal(size=(20_000, 20))
targets = samples[:, 0] * samples[:, 1] + samples[:, 2]
model = make_pipeline(PolynomialFeatures(2), StandardScaler(), PCA(100), Ridge())
model.fit(samples, targets)  # the peak
print(f"{model.score(samples[:2000], targets[:2000]):.9f}")
