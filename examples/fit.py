"""Fits a linear model to made-up data, with NumPy."""

import numpy as np


def fit(x, y):
    return np.linalg.solve(x.T @ x, x.T @ y)


random = np.random.default_rng(1)
x = random.normal(size=(1200, 900))
print(fit(x, x.sum(axis=1))[:3])
