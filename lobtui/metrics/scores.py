"""How good predictions are. Classes run from `loss` to `gain`, so the first and last give the direction."""

import numpy as np

from lobtui.metrics.thinning import thinned
from lobtui.results.models import ClassCurves, ForecastErrors, Scores, ThresholdCounts

CURVE_POINTS = 101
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


def auc(positive: np.ndarray, score: np.ndarray) -> float | None:
    """As `roc_auc_score`, which is several times slower, and a run's breakdowns ask for hundreds."""
    ones, others = np.sort(score[positive]), np.sort(score[~positive])
    beaten = sum(int(np.searchsorted(others, ones, side).sum()) for side in ("left", "right"))  # a tie counts half
    return beaten / (2 * len(ones) * len(others)) if len(ones) and len(others) else None


def direction_auc(moves: np.ndarray, score: np.ndarray) -> float | None:
    """On the rows that moved, how often a rise scores above a fall."""
    return auc(moves[moves != 0] > 0, score[moves != 0])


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
    cells = labels.astype(np.int64) * classes + probabilities.argmax(axis=1)
    confusion = np.bincount(cells, minlength=classes**2).reshape(classes, classes)
    per_class = [value for k in range(classes) if (value := auc(labels == k, probabilities[:, k])) is not None]
    return Scores(
        accuracy=float(np.trace(confusion) / len(labels)),
        auc=float(np.mean(per_class)) if per_class else None,
        direction_auc=direction_auc(signs(labels, classes), direction(probabilities)),
        f1=macro_f1(confusion),
        mcc=matthews_correlation(confusion),
        confusion=confusion.tolist(),
    )


def regression(targets: np.ndarray, forecasts: np.ndarray) -> Scores:
    """R² is out of sample: against a forecast of no change, not against the mean of the rows scored."""
    errors = forecasts - targets
    squared, reference = (np.square(values, dtype=np.float64).mean(axis=0) for values in (errors, targets))
    by_horizon = [float(1 - mse / base) if base else None for mse, base in zip(squared, reference, strict=True)]
    return Scores(
        mse=float(squared.mean()),
        mae=float(np.abs(errors).mean(dtype=np.float64)),
        bias=float(errors.mean(dtype=np.float64)),
        r2=float(1 - squared.sum() / reference.sum()) if reference.sum() else None,
        r2_by_horizon=by_horizon,
        direction_auc=direction_auc(np.sign(targets[:, -1]), forecasts[:, -1]),
    )


def forecast_errors(targets: np.ndarray, forecasts: np.ndarray) -> ForecastErrors:
    """The errors by horizon, and as a histogram over all horizons."""
    errors = forecasts - targets
    some = errors[thinned(np.arange(len(errors)), _HISTOGRAM_VALUES // errors.shape[1])]
    width = float(np.quantile(np.abs(some), 0.99)) * 2 / _BINS or 1.0
    # Moves come in ticks, and bins that held unequal numbers of them would draw a comb.
    tick = np.diff(np.unique((targets[:, 0] / width).round(2))).min(initial=np.inf)
    reach = float(width * (np.ceil(1 / tick) * tick if tick < 5 else 1) * _BINS / 2)
    counts = np.histogram(some, _BINS, (-reach, reach))[0]
    by_horizon = np.sqrt(np.square(errors, dtype=np.float64).mean(axis=0))
    return ForecastErrors(rmse_by_horizon=by_horizon.tolist(), histogram=(counts / some.size).tolist(), reach=reach)


def roc_curve(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and true positive rates as the threshold falls, from (0, 0). Evenly spaced points are left out."""
    thresholds, passed = np.unique(score)[::-1], []
    for of_class in (np.sort(score[~positive]), np.sort(score[positive])):
        passed.append(len(of_class) - np.searchsorted(of_class, thresholds))
    kept = np.ones(len(thresholds), bool)
    kept[1:-1] = np.diff(passed, 2).any(axis=0)
    false_rate, true_rate = (np.append(0, counts[kept]) / counts[-1] for counts in passed)
    return false_rate, true_rate


def curves(positive: np.ndarray, probability: np.ndarray) -> ClassCurves | None:
    """One class against the rest: ROC and precision-recall on a grid, and calibration by decile."""
    if not 0 < positive.sum() < len(positive):
        return None
    grid = np.linspace(0, 1, CURVE_POINTS)
    false_rate, true_rate = roc_curve(positive, probability)
    share = positive.mean()
    found = true_rate[1:] * share
    precision = found / (found + false_rate[1:] * (1 - share))
    bins = np.searchsorted(np.unique(np.quantile(probability, np.linspace(0.1, 0.9, 9))), probability)
    counts = np.bincount(bins)
    return ClassCurves(
        auc=float(np.trapezoid(true_rate, false_rate)),
        roc=np.interp(grid, false_rate, true_rate).round(4).tolist(),
        precision=np.interp(grid, true_rate[1:], precision).round(4).tolist(),
        predicted=(np.bincount(bins, probability)[counts > 0] / counts[counts > 0]).round(4).tolist(),
        observed=(np.bincount(bins, positive)[counts > 0] / counts[counts > 0]).round(4).tolist(),
    )


def threshold_table(labels: np.ndarray, classes: int, score: np.ndarray) -> list[ThresholdCounts]:
    """For rising thresholds on |score|, the rows of each class that are predicted down, not at all, and up."""
    table = []
    for threshold in np.unique([0, *np.quantile(np.abs(score), [*np.arange(0.05, 1, 0.05), 0.98, 0.99])]):
        predicted = (np.sign(score) * (np.abs(score) >= threshold)).astype(np.int64) + 1
        counts = np.bincount(labels.astype(np.int64) * 3 + predicted, minlength=classes * 3).reshape(classes, 3)
        table.append(ThresholdCounts(threshold=threshold, counts=counts.tolist()))
    return table
