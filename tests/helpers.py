"""Small builders that several test modules share."""

from contextlib import contextmanager

import numpy as np
import polars as pl

from lobtui.backtest import costs
from lobtui.dataset import prepared
from lobtui.dataset.sources import loading
from lobtui.jobs import process
from lobtui.study import toml
from lobtui.venues import profiles, terms
from lobtui.worker import handlers

BASELINES = {"only": "logistic,last_move"}
SMALL = {"features.window": 20, "models.lstm.hidden": 8, "train.max_steps": 20}
SHORT_PANEL = {
    "features.window": 20,
    "split.train_days": 200,
    "split.test_days": 100,
    "backtest.k": 3,
    "only": "logistic",
}
STEM = "XYZ_2012-06-21_34200000_57600000"


def spawn_inline(workspace, run, queued, paths=(), scheduler=None):
    """In place of `process.spawn`: do the worker's task in this process."""
    run.stop_file.unlink(missing_ok=True)
    run.log(queued)
    with process.files.hold(run.lock):
        handlers.perform(queued.job, workspace, run, list(paths))


def assert_round_trips_add_up(result):
    """To each strategy's profit and count, as the engine kept them."""
    found, trips = result.run.finished_result(), result.round_trips()
    assert trips.height and (trips["held_s"] >= 0).all()
    for name, ladder in found.backtests.items():
        own, final = trips.filter(strategy=name), ladder[found.final_rung]
        assert own.height == final.round_trips and np.isclose(own["pnl"].sum(), final.pnl, rtol=1e-9, atol=1e-6)


def write_pair(folder, messages, books, stem=STEM):
    """LOBSTER files from rows, or from text."""
    folder.mkdir(parents=True, exist_ok=True)
    for role, rows in (("message", messages), ("orderbook", books)):
        text = rows if isinstance(rows, str) else "".join(",".join(map(str, row)) + "\n" for row in rows)
        (folder / f"{stem}_{role}_1.csv").write_bytes(text.encode())
    return folder


def write_bars(path, times, close, **columns):
    """A table of bars that open at the close before."""
    close = np.asarray(close, float)
    opens = np.append(close[0], close[:-1])
    bars = {"open": opens, "high": np.maximum(opens, close), "low": np.minimum(opens, close), "close": close}
    pl.DataFrame({"time": times, **bars, "volume": 1e15} | columns).write_csv(path)
    return path


def ladder(settings, venue="simulated", **changes):
    """The rungs under a bundled venue, with some of its keys changed."""
    return costs.ladder(settings, terms.resolve(settings, profiles.named(venue).model_copy(update=changes)))


def as_settings(changes):
    return [f"{key}={toml.as_setting(value)}" for key, value in changes.items()]


def study(*settings, name="imbalance"):
    return toml.load(name, settings)


@contextmanager
def sampled(lab, data, *settings, name="imbalance"):
    with loading.load(lab.workspace, lab.pool(data), study(*settings, name=name)) as found:
        yield found


def dataset(lab, data, *settings, name="imbalance"):
    with sampled(lab, data, *settings, name=name) as found:
        return prepared.prepare(found)
