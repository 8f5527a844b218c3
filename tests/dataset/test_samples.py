import math

import numpy as np
import pytest

from lobtui.data.columns import SNAPSHOT_VALUES
from lobtui.dataset import scaling
from lobtui.errors import InputError
from lobtui.models.base import Inputs, Task
from lobtui.study.groups import BOOK_GROUPS
from tests.helpers import sampled, write_pair

# seconds after the open, type, size, ask, ask size, bid, bid size
ROWS = [
    (0.0, 1, 1, 102, 10, 100, 10),
    (0.5, 4, 3, 102, 7, 100, 10),
    (1.2, 4, 7, 103, 5, 100, 10),
    (1.2, 4, 2, 103, 3, 100, 10),
    (1.2, 1, 4, 103, 3, 101, 4),
    (2.5, 1, 6, 102, 6, 101, 4),
    (2.6, 1, 1, 102, 6, 102, 1),  # locked
    (3.1, 4, 4, 102, 6, 100, 10),
]


@pytest.fixture
def tiny(tmp_path):
    messages = [(34200 + t, kind, 1, size, 1, -1) for t, kind, size, *_ in ROWS]
    return write_pair(tmp_path / "tiny", messages, [(a * 10_000, q, b * 10_000, r) for *_, a, q, b, r in ROWS])


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        (["samples.clock=executions"], [4, 7]),
        (["samples.clock=executions", "samples.tied_rows=true"], [2, 3, 7]),
        (["samples.clock=events"], [1, 4, 5, 7]),
        (["samples.clock=mid_changes"], [4, 5, 7]),
        (["samples.clock=time", "samples.interval_ms=500"], [1, 1, 4, 4, 5]),
        (["samples.clock=volume", "samples.volume=5"], [7]),
        (["samples.clock=events", "data.hours=09:30:01-09:30:03"], [5]),
    ],
)
def test_clocks(lab, tiny, settings, rows):
    with sampled(lab, tiny, *settings) as samples:
        assert samples.seq.tolist() == rows


def test_order_flow_follows_its_table(lab, tiny):
    with sampled(
        lab, tiny, "samples.clock=events", "samples.tied_rows=true", "features.groups=order_flow,ofi"
    ) as found:
        assert found.x[:5].tolist() == [[0, -3, 3], [0, -7, 7], [0, -2, 2], [4, 0, 4], [0, 6, -6]]


def test_imbalance_matches_its_formula(lab, day):
    with sampled(lab, day) as samples:
        row = lab.sql(f"SELECT * FROM book WHERE seq = {samples.seq[9]}").row(0, named=True)
        bid, ask = (sum(math.exp(-0.5 * j) * row[f"{side}_sz_{j + 1}"] for j in range(3)) for side in ("bid", "ask"))
        assert samples.x[9:10][0, 0] == pytest.approx((bid - ask) / (bid + ask), rel=1e-6)


@pytest.mark.parametrize("group", [group for group in BOOK_GROUPS if group not in SNAPSHOT_VALUES])
def test_every_group_gives_finite_varying_values(lab, day, group):
    with sampled(lab, day, f"features.groups={group}") as samples:
        assert np.isfinite(samples.x[:]).all() and samples.x[:].std(axis=0).max() > 0


def test_no_window_crosses_a_halt_or_a_gap(lab, tmp_path):
    events = [(t, 4, 1) for t in range(5)] + [(5, 7, -1), (6, 4, 1), (7, 7, 1)]
    events += [(t, 4, 1) for t in (*range(8, 13), *range(1000, 1005))]
    folder = write_pair(tmp_path / "x", [(34200 + t, kind, 1, 1, p, 1) for t, kind, p in events], [(2, 1, 1, 1)] * 18)
    with sampled(lab, folder, "features.window=3") as samples:
        assert samples.seq[samples.with_window()].tolist() == [3, 4, 11, 12, 16, 17]
    with pytest.raises(InputError, match=r"4 samples, and features\.window is 100"), sampled(lab, folder) as samples:
        samples.with_window()


def test_the_scaler_sees_only_training_rows():
    values = np.array([[1], [3], [np.nan], [1000]], np.float32)
    scaler, missing = scaling.fit(values, np.arange(3), clip=0)
    assert (scaler(values).ravel().tolist(), missing.tolist()) == ([-1, 1, 0, 998], [pytest.approx(1 / 3)])


def test_thinning_sees_every_day_of_rows_that_are_ordered_by_symbol(monkeypatch):
    day = np.tile(np.arange(360, dtype=np.float32), 500)[:, None]  # 500 stocks, each with 360 days
    rows = np.arange(len(day))
    x, _ = Task(Inputs(day, np.array([0]), 1, 2, True, {}), rows, rows, rows, 0).table(rows, 1, 30_000)
    counts = np.bincount(x[:, 0].astype(int), minlength=360)
    assert len(x) == 30_000 and counts.min() > 50 and counts.max() < 120
    monkeypatch.setattr(scaling, "FIT_ROWS", 30_000)
    assert scaling.fit((day % 6 == 0).astype(np.float32), rows, 0)[0].mean[0] == pytest.approx(1 / 6, abs=0.01)
