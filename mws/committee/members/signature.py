"""A net that needs only a few inputs. Several paths rank the inputs, and the inner folds choose one.

No path wins everywhere: the surgeon is best where inputs must cancel each other, as in spectra, and the
simpler paths where each input is a noisy marker, as genes are.
"""

import dataclasses

import numpy as np

from mws.committee.member import InputWeights, Member, ViewInputs
from mws.committee.members.kernels import train_on_learned_view
from mws.committee.members.sparse import covariances, strongest
from mws.core.eigen import eigenpairs

_CANDIDATES = 1024  # beyond twice the largest size; the first cut is by one pass over the data
_SIZES = (1, 2, 5, 10, 20, 50)
_FEW = 60  # below this many inputs the surgeon removes a tenth a round, and above it three tenths
_LEAST_DECAY = {True: 1e-3, False: 0.3}  # for curves, and for other inputs, over the mean diagonal
_DECAYS = np.logspace(-8, 3, 23)
_STAGE, _STAGES_EACH = 0.25, 8
_CLEAR_GAIN = 0.7  # of the squared error: inner folds are noisy, so the first path stays unless well beaten
_MOST_EXCHANGED, _EXCHANGE_ROUNDS = 10, 2
_SHARPNESSES = (0.0, 0.02, 0.2)


@dataclasses.dataclass(frozen=True)
class _Chooser:
    keep: int
    curve: bool

    def __call__(self, view: ViewInputs) -> InputWeights:
        keep = min(self.keep, view.width)
        sizes = sorted({keep, *(size for size in _SIZES if size <= view.width)})
        candidates = np.tile(np.arange(view.width), (len(view.masks), 1))
        if not self.curve:  # in a curve, the inputs that cancel an interference need not follow the target
            candidates = strongest(covariances(view), _CANDIDATES + 2 * sizes[-1]).columns
        sets: dict[int, list[np.ndarray]] = {size: [] for size in sizes}
        errors = {size: np.zeros(3) for size in sizes}
        for mask, columns in zip(view.masks, candidates, strict=True):
            inputs, seen = view.read(columns), mask > 0
            inputs = inputs - inputs[seen].mean(axis=0)
            inputs /= np.where((spreads := inputs[seen].std(axis=0)) > 1e-12, spreads, np.inf)
            targets = view.targets - view.targets[seen].mean(axis=0)
            for size, paths in self._paths(inputs[seen], targets[seen], sizes).items():
                sets[size].append(columns[paths])
                errors[size] += [_held_out_error(inputs[:, path], targets, seen) for path in paths]
        handicaps = np.array([_CLEAR_GAIN, 1, 1])
        best = {size: np.sort(np.array(sets[size])[:, np.argmin(handicaps * errors[size])]) for size in sizes}
        by_size = {size: columns[-1] for size, columns in best.items()}
        return InputWeights(best[keep], np.ones(best[keep].shape), by_size)

    def _paths(self, inputs: np.ndarray, targets: np.ndarray, sizes: list[int]) -> dict[int, np.ndarray]:
        """Returns each size's sets (paths, size), starting with the path that usually suits such inputs."""
        simple = [path(inputs, targets, sizes[-1]) for path in (_stagewise, _by_correlation)]
        rankings = np.array([*simple, _surgeon(inputs, targets, sizes, self.curve)])
        sets = {size: rankings[:: -1 if self.curve else 1, :size].copy() for size in sizes}
        for size in sizes:
            if self.curve and size <= _MOST_EXCHANGED:
                sets[size][0] = _exchanged(inputs, targets, sets[size][0])
        return sets


def _held_out_error(inputs: np.ndarray, targets: np.ndarray, seen: np.ndarray) -> float:
    if seen.all():
        return 0.0
    return float(np.sum((inputs[~seen] @ ridge_weights(inputs[seen], targets[seen]) - targets[~seen]) ** 2))


def ridge_weights(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns ridge's weights (inputs, outputs) for centred data, with the likeliest decay."""
    values, directions, along, decay = _tuned(inputs, targets, 0)
    return directions @ (along * (np.sqrt(values) / (values + decay))[:, None])


def _tuned(
    inputs: np.ndarray, targets: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Returns eigenvalues (k,), eigen-images (inputs, k), the targets along them (k, outputs), and a decay.

    Whichever side of the data is smaller is diagonalised, since most sets here have fewer inputs than
    examples.
    """
    examples, wide = len(inputs), inputs.shape[1] > len(inputs)
    values, vectors = eigenpairs(inputs @ inputs.T if wide else inputs.T @ inputs)
    values, vectors = values[values > 0], vectors[:, values > 0]
    directions = inputs.T @ (vectors / np.sqrt(values)) if wide else vectors
    along = directions.T @ (inputs.T @ targets) / np.sqrt(values)[:, None]
    decays = np.maximum(_DECAYS, least) * (values.sum() / examples or 1)
    shrinkage, squares = values / (values + decays[:, None]), np.sum(along**2, axis=1)
    misfit = np.maximum(np.sum(targets**2) - shrinkage @ squares, 1e-300)
    evidence = -(examples - 1) * np.log(misfit) - np.log1p(values / decays[:, None]).sum(axis=1)
    return values, directions, along, decays[evidence.argmax()]


def _by_correlation(inputs: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-np.sum((inputs.T @ targets) ** 2, axis=1), kind="stable")[:count]


def _stagewise(inputs: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """Ranks the inputs as they enter a fit by small steps, which follows the lasso's path closely."""
    covariance, entered = inputs.T @ targets / len(inputs), {}
    for _ in range(_STAGES_EACH * count):
        best = int(np.einsum("ik,ik->i", covariance, covariance).argmax())
        if best not in entered:
            entered[best] = _STAGE / len(inputs) * (inputs[:, best] @ inputs)[:, None]
            if len(entered) == count:
                break
        covariance -= entered[best] * covariance[best]
    return np.array([*dict.fromkeys([*entered, *_by_correlation(inputs, targets, count)])][:count])


def _surgeon(inputs: np.ndarray, targets: np.ndarray, sizes: list[int], curve: bool) -> np.ndarray:
    """Ranks the inputs by how long they survive Optimal Brain Surgeon (Hassibi and Stork, 1993).

    An input's saliency is its weight squared over its entry of the inverse Hessian, and both follow from the
    signal space of the inputs that are left.
    """
    alive, removed = np.arange(inputs.shape[1]), []
    while len(alive) > 1:
        values, directions, along, decay = _tuned(inputs[:, alive], targets, _LEAST_DECAY[curve])
        weights = directions @ (along * (np.sqrt(values) / (values + decay))[:, None])
        variances = 1 - directions**2 @ (values / (values + decay))
        order = np.argsort(-np.sum(weights**2, axis=1) / np.maximum(variances, 1e-14), kind="stable")
        left = min(len(alive) - 1, int(np.ceil(len(alive) * (0.9 if len(alive) < _FEW else 0.7))))
        left = max([left, *(size for size in sizes if size < len(alive))])
        removed.append(alive[order[left:]])
        alive = alive[order[:left]]
    return np.concatenate([alive, *reversed(removed)])[: sizes[-1]]


def _exchanged(inputs: np.ndarray, targets: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Lets each kept input give way to the one that adds most to the others. Pruning cannot take one back."""
    kept, decay = kept.copy(), _tuned(inputs[:, kept], targets, _LEAST_DECAY[True])[3]
    norms, along, products = np.sum(inputs**2, axis=0) + decay, inputs.T @ targets, inputs[:, kept].T @ inputs
    for place in _EXCHANGE_ROUNDS * list(range(len(kept))):
        others, shared = np.delete(kept, place), np.delete(products, place, axis=0)
        solved = np.linalg.inv(shared[:, others] + decay * np.eye(len(others))) @ shared
        unexplained = np.maximum(norms - np.einsum("ki,ki->i", shared, solved), decay)
        gains = np.sum((along - solved.T @ along[others]) ** 2, axis=1) / unexplained
        gains[others] = -1
        kept[place] = gains.argmax()
        products[place] = inputs[:, kept[place]] @ inputs
    return kept


def signature(keep: int, curve: bool, linear: bool) -> Member:
    """Returns the member that keeps this many inputs.

    A few wavelengths cannot cancel scatter linearly, so on a curve wide nets join the linear one.
    """
    return Member(
        "signature",
        f"Ridge regression on {keep:,} inputs, chosen by Optimal Brain Surgeon or by a simpler path.",
        train_on_learned_view,
        _SHARPNESSES if curve and not linear else (0.0,),
        views=1,
        linear_settings=(0.0,),
        learn_view=_Chooser(keep, curve),
    )
