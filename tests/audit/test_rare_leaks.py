"""Leaks that fire on few rows are found however they are written, and their sound neighbours pass."""

from datetime import date
from functools import cache

import polars as pl
import pytest

from lobtui import api, plugins
from lobtui.audit import leaks
from lobtui.data import sql
from lobtui.data.simulate import Market, timed, write_days
from lobtui.dataset.features import MID
from lobtui.dataset.sources.book import probes
from lobtui.dataset.sources.query_variants import variants
from lobtui.errors import LeakError
from lobtui.jobs import process
from tests.audit.rare_leaks import LEAKS, SOUND, SOUND_ON_BARS, constants, query
from tests.helpers import sampled, spawn_inline

ON_EVERY_KIND = ("lead", "self-join with no rule to read", "dropped by where", "one symbol", "late dates")


WRITERS = {
    "coins": lambda folder: timed.write_klines(
        folder, ["SIMAUSDT", "SIMBUSDT"], days=100, drift_bps=timed.PLANTED_DRIFT_BPS
    ),
    "stocks": lambda folder: timed.write_panel(folder, 40, days=600),
    "days": lambda folder: write_days(
        folder, Market("planted", minutes=3, levels=2, seed=2), ["AAA", "BBB"], date(2024, 1, 2), 4
    ),
    # A sound feature must pass on any rows, and costs a whole search.
    "a few stocks": lambda folder: timed.write_panel(folder, 15, days=200),
    "short days": lambda folder: write_days(
        folder, Market("planted", minutes=0.5, levels=2, seed=2), ["AAA", "BBB"], date(2024, 1, 2), 2
    ),
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Gives a workspace that holds a kind of data, with its view and its `constants`."""

    @cache
    def store(data):
        folder = tmp_path_factory.mktemp("data")
        WRITERS[data](folder)
        lab, view = api.open(tmp_path_factory.mktemp("workspace")), "book" if "days" in data else "bars"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(process, "spawn", spawn_inline)
            lab.import_data(folder)
        return lab, view, constants(lab, view)

    return store


def check(lab, view, *settings):
    name = "imbalance" if view == "book" else "crypto-forecast"
    with sampled(lab, (), "features.groups=", *settings, name=name) as samples:
        leaks.check(samples, lab.pool())
        return samples.names


def check_case(lab, view, values, case):
    return check(lab, view, f"features.sql={query(view, case, values)}")


@pytest.mark.parametrize(
    ("data", "kind"),
    [("coins", kind) for kind in LEAKS] + [(data, kind) for data in ("stocks", "days") for kind in ON_EVERY_KIND],
)
def test_a_rare_leak_is_found(stored, data, kind):
    with pytest.raises(LeakError, match="'mine' changes"):
        check_case(*stored(data), LEAKS[kind])


@pytest.mark.parametrize(
    ("data", "kind"), [("short days", kind) for kind in SOUND] + [("a few stocks", kind) for kind in SOUND_ON_BARS]
)
def test_a_sound_feature_passes(stored, data, kind, monkeypatch):
    monkeypatch.setattr(leaks, "_SUSPECTS", 12)
    assert "mine" in check_case(*stored(data), (SOUND | SOUND_ON_BARS)[kind])


def test_a_bad_tick_filter_is_found_on_real_bars(lab, real_data):
    years = [real_data / "klines" / f"ETHUSDT-1h-{year}.zip" for year in (2024, 2025)]
    lab.import_data(years)
    with pytest.raises(LeakError):
        check_case(lab, "bars", constants(lab, "bars"), LEAKS["lead"])


def test_a_leak_in_the_middle_of_a_late_day_of_a_large_book(stored, monkeypatch):
    lab, _, _ = stored("days")
    rows = sum(part.rows for part in lab.pool().parts)
    monkeypatch.setattr(probes, "SQL_ROWS", rows // 4)
    feature = "if(date = '2024-01-05' AND seq = 77, lead(mid) OVER (PARTITION BY symbol, date ORDER BY seq), 0)"
    with pytest.raises(LeakError, match="2024-01-05 seq 77"):
        check(lab, "book", f"features.sql=SELECT symbol, date, seq, {feature} AS mine FROM book")


def test_a_rare_leak_in_a_signal(stored):
    lab, _, _ = stored("coins")
    signal = "if(seq % 701 = 9, lead(close) OVER (PARTITION BY symbol ORDER BY seq) - close, close - open)"
    settings = ["data.kind=bars", "features.groups=returns", "models.idea.kind=signal", f"models.idea.sql={signal}"]
    with sampled(lab, (), *settings) as samples, pytest.raises(LeakError, match=r"models\.idea\.sql"):
        leaks.check(samples, lab.pool())


@pytest.mark.parametrize("data", ["coins", "stocks", "days"])
@pytest.mark.parametrize("shift", [-1, 1])
def test_a_plugin_that_damps_rare_moves(stored, data, shift):
    lab, view, values = stored(data)
    big = float(values["BIG"])

    @plugins.feature("damped")
    def damped(context):
        move = (context.at(MID) if view == "book" else pl.col("close")).pct_change()
        reverses = (move.abs() > big) & (move * move.shift(shift) < 0)
        return {"mine": pl.when(reverses).then(0.7 * move).otherwise(move) / move.rolling_std(30)}

    if shift < 0:
        with pytest.raises(LeakError, match="'mine' changes"):
            check(lab, view, "features.groups=damped")
    else:
        assert check(lab, view, "features.groups=damped") == ["mine"]


def test_only_windows_that_may_read_ahead_have_a_variant():
    frames = [
        "ORDER BY x",
        "ORDER BY x ROWS 3 PRECEDING",
        "",
        "ORDER BY x DESC",
        "ORDER BY x ROWS BETWEEN 0 PRECEDING AND 1 FOLLOWING",
    ]
    windows = [f"sum(x) OVER ({frame})" for frame in frames] + [f"lag(x, {n}) OVER (ORDER BY x)" for n in (2, -2)]
    with sql.blank() as connection:
        texts = variants(connection, f"SELECT {', '.join(windows)} FROM range(5) t(x) ORDER BY x")
        middles = [connection.sql(text).fetchall()[2] for text in texts]
    assert [row.index(None) for row in middles] == [2, 3, 4, 6]
