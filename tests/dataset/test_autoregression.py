import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import Ridge

from lobtui.dataset import autoregression

WINDOW, HORIZON = 30, 4


@given(st.lists(st.integers(0, 20), min_size=1, max_size=4), st.integers(2, 9))
def test_moments_are_those_of_the_windows(extra, width):
    runs = [np.random.default_rng(k).normal(size=width + more) for k, more in enumerate(extra)]
    windows = np.vstack([sliding_window_view(run, width) for run in runs])
    windows = np.column_stack([windows, np.ones(len(windows))])
    assert np.allclose(autoregression.moments(runs, width), windows.T @ windows)


def as_published(kind, x):
    """A model's inputs, and the value that it adds back."""
    trend = sliding_window_view(np.pad(x, ((0, 0), (12, 12)), "edge"), 25, axis=1).mean(axis=2)
    return {
        "linear": (x, 0),
        "nlinear": (x - x[:, -1:], x[:, -1:]),
        "dlinear": (np.hstack([x - trend, trend]), 0),
        "ndlinear": (np.hstack([x - trend, trend - trend[:, -1:]]), trend[:, -1:]),
    }[kind]


@pytest.mark.parametrize("kind", ["linear", "nlinear", "dlinear", "ndlinear"])
def test_the_closed_form_is_the_best_ridge_regression_on_validation_rows(kind):
    rng = np.random.default_rng(0)
    runs = [rng.normal(size=200).cumsum() * 0.3 + np.sin(np.arange(200)) + rng.normal(size=200) for _ in range(2)]
    (x, y), (held_x, held_y) = (np.hsplit(sliding_window_view(run, WINDOW + HORIZON), [WINDOW]) for run in runs)
    (inputs, anchor), (held_inputs, held_anchor) = as_published(kind, x), as_published(kind, held_x)
    penalties, unit = [0.001, 0.03, 1, 30], inputs.var(axis=0).sum() / WINDOW * len(x)
    theirs = [Ridge(p * unit).fit(inputs, y - anchor).predict(held_inputs) + held_anchor for p in penalties]
    best = np.argmin([np.mean((forecast - held_y) ** 2) for forecast in theirs])
    train, validation = (autoregression.moments([run], WINDOW + HORIZON) for run in runs)
    weights, bias, penalty = autoregression.fit(kind, WINDOW, train, penalties, validation)
    assert 0 < best < 3 and penalty == penalties[best]
    assert np.allclose(held_x @ weights.T + bias + held_x[:, -1:], theirs[best])
