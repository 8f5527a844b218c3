"""Linear forecasters in closed form (Zeng et al. 2023, and TradeAI's NDLinear).

All four are ridge regressions of a series' next values on a linear map of its last ones. So all that they need is the
sum of products of every two places in a window, and neighbouring sums differ only at the ends of the series.
"""

from collections.abc import Iterable, Sequence

import numpy as np

TREND_WIDTH = 25
PENALTIES = (1e-9, *10 ** np.arange(-5, 4.1, 0.25))  # as shares of the inputs' variance


def moments(runs: Iterable[np.ndarray], width: int) -> np.ndarray:
    """Over every window of `width` in the runs, with a 1 appended to each, the sum of its outer product."""
    sums, heads, tails = np.zeros((width + 1, width + 1)), [], []
    for run in runs:
        count = len(run) - width + 1
        sums[0, :width] += np.correlate(run, run[:count])
        totals = np.append(0, run.cumsum())
        sums[:width, width] += totals[count:] - totals[:width]
        sums[width, width] += count
        heads.append(run[: width - 1])
        tails.append(run[count:])
    head, tail = np.array(heads), np.array(tails)
    change = tail.T @ tail - head.T @ head
    for i in range(width - 1):
        sums[i + 1, i + 1 : width] = sums[i, i : width - 1] + change[i, i:]
    return sums + np.triu(sums, 1).T


def trend(window: int) -> np.ndarray:
    """The matrix of a moving mean with the ends repeated."""
    places = np.clip(np.arange(window)[:, None] + np.arange(TREND_WIDTH) - TREND_WIDTH // 2, 0, window - 1)
    return np.array([np.bincount(row, minlength=window) for row in places]) / TREND_WIDTH


def _design(kind: str, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The map from a window to the model's inputs, and to the value that it adds back."""
    whole, zero = np.eye(window), np.zeros(window)
    if kind in ("linear", "nlinear"):
        anchor = whole[-1] if kind == "nlinear" else zero
        return whole - anchor, anchor
    smooth = trend(window)
    anchor = smooth[-1] if kind == "ndlinear" else zero
    # A rotation of the inputs changes no ridge fit, and this one halves their number.
    return np.asarray(np.linalg.qr(np.vstack([whole - smooth, smooth - anchor]), mode="r")), anchor


def fit(
    kind: str, window: int, train: np.ndarray, penalties: Sequence[float], validation: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, float]:
    """From moments, the weights and bias that give a window's change to each horizon, and the best penalty."""
    inputs, anchor = _design(kind, window)
    mean = train[-1, :-1] / train[-1, -1]

    def products(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """About the training mean: of the window with itself, and with the targets."""
        cross = np.outer(mean[:window], sums[-1, :-1]) + np.outer(sums[-1, :window], mean)
        centred = (sums[:window, :-1] - cross) / sums[-1, -1] + np.outer(mean[:window], mean)
        return centred[:, :window], centred[:, window:] - (centred[:, :window] @ anchor)[:, None]

    xx, xy = products(train)
    variances, axes = np.linalg.eigh(inputs @ xx @ inputs.T)
    basis = axes.T @ inputs
    along, unit = basis @ xy, variances.mean() if variances.mean() > 1e-20 else 1.0  # of a flat series
    gains = 1 / (variances.clip(0) + np.maximum(penalties, PENALTIES[0])[:, None] * unit)
    best = 0
    if validation is not None:
        xx, xy = products(validation)
        squares = (basis @ xx @ basis.T) * (along @ along.T)
        best = int(
            np.argmin(np.sum(gains @ squares * gains, axis=1) - 2 * gains @ np.sum(along * (basis @ xy), axis=1))
        )
    weights = (along.T * gains[best]) @ basis + anchor
    bias = mean[window:] - weights @ mean[:window]
    weights[:, -1] -= 1
    return weights, bias, float(penalties[best])
