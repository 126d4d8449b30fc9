"""scikit-learn models, each tuned by inner cross-validation with groups whole.

All but the elastic net are blind to rotations of the inputs, so they run on principal component scores.
"""

import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge, enet_path
from sklearn.model_selection import GroupKFold
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

from experiments.accuracy.families import Study

# From training inputs, their targets (train, outputs), new inputs and settings to (settings, new, outputs).
Sweep = Callable[[np.ndarray, np.ndarray, np.ndarray, Sequence[Any]], np.ndarray]
_INNER_FOLDS = 5
_ROUGHNESS = 0.2  # the neighbours' squared difference over the variance, below which inputs are a curve


class Peer(NamedTuple):
    sweep: Sweep
    grid: Sequence[Any]
    view: str
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda outputs, y: (outputs - y) ** 2


def _ridge(x: np.ndarray, y: np.ndarray, new: np.ndarray, grid: Sequence[float]) -> np.ndarray:
    model = Ridge(np.repeat(grid, y.shape[1]), solver="svd").fit(x, np.tile(y, len(grid)))
    return model.predict(new).reshape(len(new), len(grid), -1).swapaxes(0, 1)


def _pls(x: np.ndarray, y: np.ndarray, new: np.ndarray, grid: Sequence[int]) -> np.ndarray:
    model = PLSRegression(min(max(grid), len(x) - 2, x.shape[1] - 1) or 1, scale=False).fit(x, y)
    scores = model.transform(new)
    return np.array([y.mean(axis=0) + scores[:, :k] @ model.y_loadings_[:, :k].T for k in grid])


def _svm(x: np.ndarray, y: np.ndarray, new: np.ndarray, grid: Sequence[tuple[float, float]]) -> np.ndarray:
    if y.shape[1] == 1:
        fits = (SVR(C=c, gamma=gamma, epsilon=0.05, max_iter=100_000).fit(x, y[:, 0]) for c, gamma in grid)
        return np.array([fit.predict(new) for fit in fits])[:, :, None]
    codes = [SVC(C=c, gamma=gamma).fit(x, y.argmax(axis=1)).predict(new) for c, gamma in grid]
    return np.eye(y.shape[1])[np.array(codes)]


def _net(x: np.ndarray, y: np.ndarray, new: np.ndarray, grid: Sequence[tuple[int, float]]) -> np.ndarray:
    # Whitening halfway serves this net far better than whitening fully or not at all.
    spread, outputs = np.sqrt(x.std(axis=0) * x[:, 0].std()) + 1e-6, []
    for k, alpha in grid:
        net = MLPRegressor(
            hidden_layer_sizes=(5,), activation="tanh", solver="lbfgs", alpha=alpha, random_state=0
        )
        outputs.append(net.fit((x / spread)[:, :k], y.squeeze()).predict((new / spread)[:, :k]))
    return np.reshape(outputs, (len(grid), len(new), -1))


def _elastic_net(x: np.ndarray, y: np.ndarray, new: np.ndarray, grid: Sequence[float]) -> np.ndarray:
    centre = x.mean(axis=0)
    weights = enet_path(x - centre, y[:, 0] - y.mean(), alphas=grid, precompute=False, tol=1e-3, max_iter=300)
    return ((new - centre) @ weights[1]).T[:, :, None] + y.mean()


def _logistic(x: np.ndarray, y: np.ndarray, new: np.ndarray, grid: Sequence[float]) -> np.ndarray:
    chances, model = np.zeros((len(grid), len(new), y.shape[1])), LogisticRegression(warm_start=True)
    for chance, c in zip(chances, grid, strict=True):
        model.set_params(C=c, max_iter=300).fit(x, y.argmax(axis=1))
        chance[:, model.classes_] = model.predict_proba(new)
    return chances


def log_losses(chances: np.ndarray, indicators: np.ndarray) -> np.ndarray:
    """Returns each example's log loss, from arrays whose last axis runs over the classes."""
    return -np.sum(indicators * np.log(np.maximum(chances, 1e-15)), axis=-1)


def _scores(x: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Rotates to the training rows' span. A last column holds what is outside, so distances are kept."""
    pca = PCA(svd_solver="full").fit(x[train])
    scores = pca.transform(x)
    outside = np.sqrt(np.maximum(np.sum((x - pca.mean_) ** 2, axis=1) - np.sum(scores**2, axis=1), 0))
    return np.column_stack([scores, outside * ~train]) / np.sqrt(pca.explained_variance_.sum())


def _views(x: np.ndarray, train: np.ndarray, is_curve: bool) -> dict[str, np.ndarray]:
    scaled = StandardScaler().fit(x[train]).transform(x)
    views = {"raw": x, "scaled": scaled}
    if is_curve:
        views["snv_derivative"] = savgol_filter(scale(x, axis=1), 11, 2, deriv=1)
    return {name: _scores(view, train) for name, view in views.items()} | {"inputs": scaled}


def _peers(is_labelled: bool, is_curve: bool) -> dict[str, Peer]:
    peers = {}
    for view in ("raw", "scaled", *["snv_derivative"] * is_curve):
        peers[f"ridge_{view}"] = Peer(_ridge, list(np.logspace(-7, 4, 34)), view)
        peers[f"pls_{view}"] = Peer(_pls, range(1, 21), view)
    peers["svm_rbf"] = Peer(_svm, list(itertools.product((1, 10, 100, 1000), (0.01, 0.1, 1))), "scaled")
    peers["pca_net"] = Peer(_net, list(itertools.product((5, 10, 20), (0.002, 0.05, 1))), "raw")
    if is_labelled:
        return peers | {"logistic": Peer(_logistic, list(np.logspace(-2, 5, 8)), "scaled", log_losses)}
    return peers | {"elastic_net": Peer(_elastic_net, list(np.logspace(0.3, -3, 14)), "inputs")}


def peer_outputs(study: Study, test: np.ndarray) -> dict[str, np.ndarray]:
    """Returns each peer's (test, outputs): values, or a score for each class in sorted order."""
    x, train, is_labelled = study.x.astype(float), ~test, study.y.dtype.kind == "U"
    y = study.y[train, None]
    mean, spread = (0, 1) if is_labelled else (y.mean(), y.std())
    y = (y == np.unique(study.y)).astype(float) if is_labelled else (y - mean) / spread
    groups = np.arange(len(y)) if study.groups is None else study.groups[train]
    splitter = GroupKFold(min(_INNER_FOLDS, len(np.unique(groups))), shuffle=True, random_state=0)
    splits = list(splitter.split(y, groups=groups))
    centred = x[train] - x[train].mean(axis=0)
    is_curve = bool(x.shape[1] > 20 and np.sum(np.diff(centred) ** 2) < _ROUGHNESS * np.sum(centred**2))

    outputs = {}
    # The far ends of the grids do not converge, and BLAS's threads only slow fits this small.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        views = _views(x, train, is_curve)
        for name, (sweep, grid, view, loss) in _peers(is_labelled, is_curve).items():
            known, new = views[view][train], views[view][test]
            losses = [loss(sweep(known[fit], y[fit], known[held], grid), y[held]) for fit, held in splits]
            best = int(np.nanargmin(sum(part.reshape(len(grid), -1).sum(axis=1) for part in losses)))
            # The elastic net converges only by way of the stronger penalties.
            path = grid[: best + 1] if sweep is _elastic_net else [grid[best]]
            outputs[name] = mean + spread * sweep(known, y, new, path)[-1]
    return outputs
