"""Tunes ridge, PLS and a small net in nested cross-validation. Arguments: a CSV, and the outer folds."""

import sys

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

table = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
x, y = table[:, 1:], table[:, 0]
net = MLPRegressor(hidden_layer_sizes=(5,), activation="tanh", solver="lbfgs", random_state=0)
search = GridSearchCV(
    Pipeline([("scale", StandardScaler()), ("model", Ridge())]),
    [
        {"model": [Ridge()], "model__alpha": np.logspace(-4, 4, 9)},
        {"model": [PLSRegression()], "model__n_components": range(1, 11)},
        {"model": [make_pipeline(PCA(10, whiten=True), net)], "model__mlpregressor__alpha": [0.01, 0.1, 1]},
    ],
    scoring="neg_mean_squared_error",
)
predicted = cross_val_predict(
    search, x, y, cv=KFold(int(sys.argv[2]), shuffle=True, random_state=0), n_jobs=-1
)
search.fit(x, y)
print(f"{r2_score(y, predicted):.3f}")
