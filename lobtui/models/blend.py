"""A weighted mean of other models' outputs, with weights that are positive and sum to one (Breiman 1996)."""

import numpy as np

from lobtui.metrics.thinning import thinned

_MOST_VALUES = 200_000  # of each model's outputs, that the weights are fitted on
_LEAST_PROBABILITY = 1e-6
BLOCKS = 5


def fit(outputs: np.ndarray, truth: np.ndarray, class_weights: bool) -> np.ndarray:
    """The weights with the least cross-entropy, or squared error. `outputs` is models × rows × outputs."""
    from scipy.optimize import minimize

    equal = np.full(len(outputs), 1 / len(outputs))
    if not len(truth):
        return equal
    rows = thinned(np.arange(len(truth)), max(_MOST_VALUES // outputs.shape[2], 100))
    outputs, truth = outputs[:, rows].astype(np.float64), truth[rows]
    if truth.ndim == 1:
        given = outputs[:, np.arange(len(truth)), truth].clip(min=_LEAST_PROBABILITY)
        shares = 1 / np.bincount(truth)[truth] if class_weights else np.ones(len(truth))
        shares = shares / shares.sum()

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            mixed = (weights @ given).clip(min=_LEAST_PROBABILITY)
            return -shares @ np.log(mixed), -given @ (shares / mixed)
    else:
        errors = (outputs - truth).reshape(len(outputs), -1)
        products = errors @ errors.T
        products /= products.diagonal().min() or 1

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            return weights @ products @ weights, 2 * products @ weights

    sums_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    bounds = [(0, 1)] * len(equal)
    weights = minimize(loss, equal, method="SLSQP", jac=True, bounds=bounds, constraints=sums_to_one, tol=1e-10).x
    return weights / weights.sum()


def mixed(weights: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Summed a model at a time, so that a row's result does not depend on the rows that come with it."""
    return np.sum(weights[:, None, None] * outputs, axis=0).astype(np.float32)


def cross_validated(outputs: np.ndarray, truth: np.ndarray, blocks: np.ndarray, class_weights: bool) -> np.ndarray:
    """The blend's outputs on each block of rows, under weights that were fitted on the other blocks."""
    blended = np.empty(outputs.shape[1:], np.float32)
    for block in np.unique(blocks):
        own = blocks == block
        blended[own] = mixed(fit(outputs[:, ~own], truth[~own], class_weights), outputs[:, own])
    return blended
