import numpy as np
import pytest
from scipy.signal import lfilter

from lobtui.monitoring.drift import DriftWatch, Ranges

WINDOW, NAMES = 200, ["flow", "spread", "rare"]


def day(seed, rows=4000):
    """Features that are heavily autocorrelated, fat-tailed, or mostly zero, and follow the time of day."""
    rng, hour = np.random.default_rng(seed), 1 + np.linspace(-1, 1, rows) ** 2
    slow = lfilter([0.2], [1, -0.98], rng.standard_t(4, (2, rows)))
    return np.column_stack([slow[0] * hour, np.exp(0.2 * slow[1]) * hour, rng.random(rows) < 0.01])


def checked(values):
    watch, ranges = DriftWatch(), Ranges.of(NAMES, np.split(day(0), 20))
    for piece in np.array_split(values, 7):
        watch.add(ranges, WINDOW, "X", piece)
    return watch.summary(WINDOW)


def test_other_ordinary_days_raise_no_warning():
    found = checked(np.vstack([day(seed) for seed in range(1, 11)]))
    assert (found.windows, found.warned) == (200, 0)


@pytest.mark.parametrize(("factors", "name"), [((100, 1, 1), "flow"), ((1, 10, 1), "spread"), ((1, 0.1, 1), "spread")])
def test_a_changed_scale_is_named_until_it_passes(factors, name):
    changed = day(1) * factors
    assert [drift.name for drift in checked(changed).worst] == [name]
    assert not checked(changed[:WINDOW]).worst
    after = checked(np.vstack([changed, day(2)]))
    assert after.warned and not after.worst
