"""How good predictions are. Classes run from `loss` to `gain`, so the first and last give the direction."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lobtui import spill
from lobtui.metrics.grouping import quantiles
from lobtui.metrics.thinning import thinned_places
from lobtui.results.models import ClassCurves, ForecastErrors, Scores, ThresholdCounts

CURVE_POINTS = 101
_CURVE_SCORES, _NEAR = 2**17, 64
_HISTOGRAM_VALUES, _BINS = 2**20, 41


def direction(probabilities: np.ndarray) -> np.ndarray:
    return probabilities[..., -1] - probabilities[..., 0]


def from_direction(score: np.ndarray, classes: int) -> np.ndarray:
    """Probabilities whose likeliest class has the sign of `score`, in -1 to 1, and whose direction is in its order."""
    if classes == 2:
        return np.column_stack([1 - score, 1 + score]).astype(np.float32) / 2
    moving = score != 0
    return np.column_stack([moving * (1 - score) / 2, ~moving, moving * (1 + score) / 2]).astype(np.float32)


def signs(labels: np.ndarray, classes: int) -> np.ndarray:
    """-1 for `loss`, 1 for `gain`, and 0 for `const` or no label."""
    return (labels == classes - 1).astype(np.int8) - (labels == 0)


def likeliest(probabilities: np.ndarray) -> np.ndarray:
    """As `argmax` over each row, which is several times slower for so few columns."""
    best, found = probabilities[:, 0], np.zeros(len(probabilities), np.int8)
    for number in range(1, probabilities.shape[1]):
        np.maximum(found, (probabilities[:, number] > best) * np.int8(number), out=found)
        best = np.maximum(best, probabilities[:, number])
    return found


def _sorted_where(test: Callable[[np.ndarray], np.ndarray], keys: np.ndarray, score: np.ndarray) -> np.ndarray:
    return spill.ordered(spill.each(lambda key, own: np.compress(test(key), own), keys, score))


def _sides(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted scores of the positive rows, and of the others."""
    return _sorted_where(np.asarray, positive, score), _sorted_where(np.logical_not, positive, score)


def _auc(ones: np.ndarray, others: np.ndarray) -> float | None:
    """From sorted scores. A tie counts half."""
    if not (len(ones) and len(others)):
        return None
    pairs = 2 * len(ones) * len(others)
    return (pairs - _beaten(others, ones) if len(ones) > len(others) else _beaten(ones, others)) / pairs


def _beaten(few: np.ndarray, many: np.ndarray) -> int:
    """Twice the number of pairs in which the first scores higher, and once those that tie."""
    return spill.total(lambda own: int(_both_ends(many, own).sum()), few)


def auc(positive: np.ndarray, score: np.ndarray) -> float | None:
    """As `roc_auc_score`, which is several times slower, and a run's breakdowns ask for hundreds."""
    return _auc(*_sides(positive, score))


def direction_auc(moves: np.ndarray, score: np.ndarray) -> float | None:
    """On the rows that moved, how often a rise scores above a fall."""
    return _auc(_sorted_where(lambda own: own > 0, moves, score), _sorted_where(lambda own: own < 0, moves, score))


def macro_f1(confusion: np.ndarray) -> float:
    """The mean of each class's F1. A class that neither occurs nor is predicted scores 0."""
    true_or_predicted = confusion.sum(axis=1) + confusion.sum(axis=0)
    return float(np.mean(2 * np.diag(confusion) / np.maximum(true_or_predicted, 1)))


def matthews_correlation(confusion: np.ndarray) -> float:
    """For any number of classes. It is 0 where the labels or the predictions are all alike."""
    true, predicted = confusion.sum(axis=1, dtype=np.float64), confusion.sum(axis=0, dtype=np.float64)
    rows = true.sum()
    covariance = np.trace(confusion) * rows - true @ predicted
    variances = (rows**2 - true @ true) * (rows**2 - predicted @ predicted)
    return float(covariance / np.sqrt(variances)) if variances else 0.0


def classification(labels: np.ndarray, probabilities: np.ndarray) -> Scores:
    classes = probabilities.shape[1]

    def cells(label: np.ndarray, own: np.ndarray) -> np.ndarray:
        return np.bincount(label * classes + likeliest(own), minlength=classes**2)

    confusion = spill.total(cells, labels, probabilities).reshape(classes, classes)
    per_class = [value for k in range(classes) if (value := auc(labels == k, probabilities[:, k])) is not None]
    return Scores(
        accuracy=float(np.trace(confusion) / len(labels)),
        auc=float(np.mean(per_class)) if per_class else None,
        direction_auc=direction_auc(signs(labels, classes), spill.rowwise(direction, probabilities)),
        f1=macro_f1(confusion),
        mcc=matthews_correlation(confusion),
        confusion=confusion.tolist(),
    )


def _mean_errors(targets: np.ndarray, forecasts: np.ndarray) -> np.ndarray:
    """By horizon: the mean of the squared error, of the squared target, of the absolute error and of the error."""

    def sums(target: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        errors = forecast - target
        squares = (np.einsum("ij,ij->j", values, values, dtype=np.float64) for values in (errors, target))
        return np.array([*squares, *(values.sum(axis=0, dtype=np.float64) for values in (np.abs(errors), errors))])

    return spill.total(sums, targets, forecasts) / len(targets)


def regression(targets: np.ndarray, forecasts: np.ndarray) -> Scores:
    """R² is out of sample: against a forecast of no change, not against the mean of the rows scored."""
    squared, reference, absolute, signed = _mean_errors(targets, forecasts)
    by_horizon = [float(1 - mse / base) if base else None for mse, base in zip(squared, reference, strict=True)]
    return Scores(
        mse=float(squared.mean()),
        mae=float(absolute.mean()),
        bias=float(signed.mean()),
        r2=float(1 - squared.sum() / reference.sum()) if reference.sum() else None,
        r2_by_horizon=by_horizon,
        direction_auc=direction_auc(targets[:, -1], forecasts[:, -1]),
    )


def forecast_errors(targets: np.ndarray, forecasts: np.ndarray) -> ForecastErrors:
    """The errors by horizon, and as a histogram over all horizons."""
    places = thinned_places(len(targets), _HISTOGRAM_VALUES // targets.shape[1])
    some = forecasts[places] - targets[places]
    width = float(np.quantile(np.abs(some), 0.99)) * 2 / _BINS or 1.0
    # Moves come in ticks, and bins that held unequal numbers of them would draw a comb.
    met = spill.joined(spill.each(lambda own: np.unique((own / width).round(2)), targets[:, 0]))
    tick = np.diff(np.unique(met)).min(initial=np.inf)
    reach = float(width * (np.ceil(1 / tick) * tick if tick < 5 else 1) * _BINS / 2)
    counts = np.histogram(some, _BINS, (-reach, reach))[0]
    by_horizon = np.sqrt(_mean_errors(targets, forecasts)[0])
    return ForecastErrors(rmse_by_horizon=by_horizon.tolist(), histogram=(counts / some.size).tolist(), reach=reach)


def _scores_near_grid(*sides: np.ndarray) -> np.ndarray:
    """Of many sorted scores, only those around the points of a curve's grid decide its values there."""
    if sum(map(len, sides)) <= _CURVE_SCORES:
        return np.concatenate(sides)

    def around(side: np.ndarray, places: np.ndarray, reach: int) -> np.ndarray:
        return side.take(np.add.outer(places, np.arange(-reach, reach + 1)).ravel(), mode="clip")

    grid = np.linspace(0, 1, CURVE_POINTS)
    centres = np.concatenate([around(side, (grid * len(side)).astype(np.int64), 1) for side in sides])
    return np.concatenate([around(side, _both_ends(side, centres), _NEAR) for side in sides])


def _both_ends(in_order: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.concatenate([in_order.searchsorted(values, "left"), in_order.searchsorted(values, "right")])


def roc_curve(ones: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and true positive rates as the threshold falls, from (0, 0). Evenly spaced points are left out.

    It takes the sorted scores of the positive rows, and of the others.
    """
    thresholds = np.unique(_scores_near_grid(ones, others))
    passed = [len(side) - np.searchsorted(side, thresholds)[::-1] for side in (others, ones)]
    kept = np.ones(len(thresholds), bool)
    kept[1:-1] = np.diff(passed, 2).any(axis=0)
    false_rate, true_rate = (np.append(0, counts[kept]) / counts[-1] for counts in passed)
    return false_rate, true_rate


def curves(positive: np.ndarray, probability: np.ndarray) -> ClassCurves | None:
    """One class against the rest: ROC and precision-recall on a grid, and calibration by decile."""
    ones, others = _sides(positive, probability)
    if (area := _auc(ones, others)) is None:
        return None
    grid = np.linspace(0, 1, CURVE_POINTS)
    false_rate, true_rate = roc_curve(ones, others)
    share = len(ones) / len(positive)
    found = true_rate[1:] * share
    precision = found / (found + false_rate[1:] * (1 - share))
    in_order = spill.ordered(spill.each(np.asarray, probability))
    edges = np.unique(quantiles(in_order, np.linspace(0.1, 0.9, 9)))
    cuts = _count_up_to(in_order, edges)
    deciles = zip(np.split(in_order, cuts), np.split(ones, _count_up_to(ones, edges)), strict=True)
    means = np.array([(own.mean(dtype=np.float64), len(hits) / len(own)) for own, hits in deciles if len(own)])
    return ClassCurves(
        auc=area,
        roc=np.interp(grid, false_rate, true_rate).round(4).tolist(),
        precision=np.interp(grid, true_rate[1:], precision).round(4).tolist(),
        predicted=means[:, 0].round(4).tolist(),
        observed=means[:, 1].round(4).tolist(),
    )


def _count_up_to(in_order: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """By pieces, since `searchsorted` would first widen all the values to the type of the edges."""
    return spill.total(lambda own: own.searchsorted(edges, "right"), in_order)


def threshold_table(labels: np.ndarray, classes: int, score: np.ndarray) -> list[ThresholdCounts]:
    """For rising thresholds on |score|, the rows of each class that are predicted down, not at all, and up."""
    strengths = spill.ordered(spill.each(np.abs, score))
    thresholds = np.unique([0, *quantiles(strengths, [*np.arange(0.05, 1, 0.05), 0.98, 0.99])])
    least = np.maximum(thresholds, np.finfo(np.float64).tiny)  # a score of 0 predicts nothing
    counts = np.empty((len(thresholds), classes, 3), np.int64)
    for number in range(classes):
        own = _sorted_where(partial(np.equal, number), labels, score)
        down, not_up = _count_up_to(own, -least), _count_up_to(own, np.nextafter(least, 0))
        counts[:, number] = np.column_stack([down, not_up - down, len(own) - not_up])
    return [ThresholdCounts(threshold=at, counts=own.tolist()) for at, own in zip(thresholds, counts, strict=True)]
