"""k-means on a few columns. scikit-learn's finds the same clusters, but takes longer to load than a small run."""

import numpy as np

_STARTS, _MOST_ROUNDS = 3, 300
_TOLERANCE = 1e-4  # of the points' variance. Centres that move less have settled


def k_means(points: np.ndarray, count: int) -> np.ndarray:
    """The centres, from the best of a few seeded starts of Lloyd's algorithm."""
    random = np.random.RandomState(0)
    tried = [_settled(points, _spread_out(points, count, random)) for _ in range(_STARTS)]
    return min(tried, key=lambda centres: _squared_distances(points, centres).min(axis=0).sum())


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The number of each point's centre."""
    return _squared_distances(points, centres).argmin(axis=0)


def _squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Centres × points."""
    distances = np.zeros((len(centres), len(points)))
    for of_points, of_centres in zip(points.T, centres.T, strict=True):
        distances += np.square(of_points - of_centres[:, None])
    return distances


def _spread_out(points: np.ndarray, count: int, random: np.random.RandomState) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): each centre is the best of a few draws among far points."""
    centres = points[[int(random.uniform() * len(points))]]
    while len(centres) < count:
        distances = _squared_distances(points, centres).min(axis=0)
        running = distances.cumsum()
        drawn = points[np.searchsorted(running, random.uniform(size=2 + int(np.log(count))) * running[-1])]
        left = np.minimum(_squared_distances(points, drawn), distances).sum(axis=1)
        centres = np.vstack([centres, drawn[left.argmin()]])
    return centres


def _settled(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    tolerance = _TOLERANCE * points.var(axis=0).mean()
    for _ in range(_MOST_ROUNDS):
        own, before = nearest(points, centres), centres
        sizes = np.bincount(own, minlength=len(centres))[:, None]
        sums = np.column_stack([np.bincount(own, column, len(centres)) for column in points.T])
        centres = np.where(sizes > 0, sums / np.maximum(sizes, 1), before)
        if np.square(centres - before).sum() <= tolerance:
            break
    return centres
