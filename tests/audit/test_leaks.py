from datetime import date

import numpy as np
import polars as pl
import pytest

from lobtui import plugins
from lobtui.audit import leaks
from lobtui.data import queries
from lobtui.data.columns import SNAPSHOT_VALUES
from lobtui.data.simulate import Market, write_days
from lobtui.dataset.features import MID
from lobtui.dataset.sources.book import probes
from lobtui.errors import InputError, LeakError, Stopped
from lobtui.pipeline import preparing
from lobtui.study.groups import BOOK_GROUPS
from tests.helpers import sampled, study

DAY = "PARTITION BY symbol, date ORDER BY seq"
LEAKS = {
    "lead": f"lead(mid) OVER ({DAY}) - mid",
    "lead as a sign": f"lead(mid) OVER ({DAY}) > mid",
    "lead of a ratio": f"lead(bid_sz_1 / ask_sz_1, 3) OVER ({DAY})",
    "centred window": f"avg(mid) OVER ({DAY} ROWS BETWEEN 5 PRECEDING AND 5 FOLLOWING) - mid",
    "whole-sample mean": "mid - (SELECT avg(mid) FROM book)",
    "the day's high": "max(mid) OVER (PARTITION BY symbol, date) - mid",
    "rank in the day": "percent_rank() OVER (PARTITION BY symbol, date ORDER BY bid_sz_1)",
    "time to the next event": f"lead(epoch_ns(ts)) OVER ({DAY}) - epoch_ns(ts)",
    "rows in the day": "seq / count(*) OVER (PARTITION BY symbol, date)",
    "the minute's volume": "sum(size) OVER (PARTITION BY symbol, date_trunc('minute', ts))",
    "a join on later rows": "(SELECT l.mid FROM book l WHERE (l.symbol, l.seq) = (b.symbol, b.seq + 10))",
    "another symbol's future": "(SELECT avg(o.mid) FROM book o WHERE o.symbol <> b.symbol "
    "AND date_trunc('minute', o.ts) = date_trunc('minute', b.ts))",
}
SOUND = {
    "a tie with its own mean": f"mid > avg(mid) OVER ({DAY} ROWS 20 PRECEDING)",
    "deviation": f"stddev(mid) OVER ({DAY} ROWS 50 PRECEDING)",
    "running mean": f"mid - avg(mid) OVER ({DAY})",
    "the last second": "count(*) OVER (PARTITION BY symbol ORDER BY ts RANGE INTERVAL 1 SECOND PRECEDING)",
    "flow at its price": "sum(size * price) OVER (PARTITION BY symbol, date, price ORDER BY seq ROWS 30 PRECEDING)",
    "another symbol's past": "(SELECT avg(o.mid) FROM book o WHERE o.symbol <> b.symbol "
    "AND date_trunc('minute', o.ts) = date_trunc('minute', b.ts) - INTERVAL 1 MINUTE)",
}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two large-tick symbols, whose mids seldom move."""
    folder = tmp_path_factory.mktemp("pair")
    write_days(folder, Market(minutes=6, levels=3), ["AAA", "BBB"], date(2024, 1, 2), 1)
    return folder


@pytest.fixture(scope="module")
def quiet_pair(tmp_path_factory):
    """A sound feature costs a whole search, and some cost the square of a minute's rows."""
    folder = tmp_path_factory.mktemp("quiet")
    write_days(folder, Market(minutes=2.5, levels=3, activity=0.2), ["AAA", "BBB"], date(2024, 1, 2), 1)
    return folder


def check(lab, data, *settings):
    with sampled(lab, data, *settings) as samples:
        leaks.check(samples, lab.pool(data))
        return samples.names


def as_feature(expression):
    return f"features.sql=SELECT symbol, date, seq, {expression} AS mine FROM book b"


@pytest.mark.parametrize("kind", LEAKS)
def test_a_planted_leak_is_named_with_its_column_and_row(lab, pair, kind):
    with pytest.raises(
        LeakError, match=r"features.sql: the column 'mine' changes .* first at [AB]{3} 2024-01-02 seq \d"
    ):
        check(lab, pair, as_feature(LEAKS[kind]), "data.symbols=AAA")


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_feature_passes(lab, quiet_pair, kind):
    assert "mine" in check(lab, quiet_pair, as_feature(SOUND[kind]), "samples.clock=events")


@pytest.mark.parametrize("clock", ["executions", "events", "mid_changes", "time", "volume"])
def test_every_bundled_feature_passes(lab, pair, clock):
    library = queries.resolve(lab.workspace, "order_flow" if clock == "events" else "microprice_edge")
    groups = [group for group in BOOK_GROUPS if group not in SNAPSHOT_VALUES]  # a run on snapshots checks those
    settings = [f"features.groups={','.join(groups)}", f"samples.clock={clock}", f"features.sql={library}"]
    assert len(check(lab, pair, *settings)) > 60


def test_a_leak_through_which_rows_are_given(lab, pair):
    with pytest.raises(LeakError):
        check(lab, pair, as_feature("1") + f" QUALIFY lead(mid) OVER ({DAY}) > mid")


def test_a_leak_from_days_ahead_is_found_in_an_excerpt(lab, week, monkeypatch):
    monkeypatch.setattr(probes, "SQL_ROWS", 8000)
    monkeypatch.setattr(probes, "MAX_PERIODS", 2)
    close = "(SELECT arg_max(mid, seq) FROM book l WHERE l.symbol = b.symbol AND l.date = b.date {} 6)"
    assert "mine" in check(lab, week, as_feature(close.format("-")))
    with pytest.raises(LeakError):
        check(lab, week, as_feature(close.format("+")))


def test_signals_and_plugin_features_are_checked_too(lab, pair):
    with pytest.raises(LeakError, match=r"models\.idea\.sql"):
        check(lab, pair, "models.idea.kind=signal", f"models.idea.sql={LEAKS['lead']}")
    plugins.feature("peek")(lambda book: {"next_mid": book.at(MID).shift(-1)})
    with pytest.raises(LeakError, match="next_mid"):
        check(lab, pair, "features.groups=peek")


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (as_feature("random()"), "changes each time"),
        (as_feature("'text'"), "not a number"),
        (as_feature("1") + ", range(2)", "several rows"),
        ("features.sql=SELECT mid FROM book", "must give symbol, date, seq"),
        (as_feature("(SELECT max(score) FROM predictions)"), "predictions does not exist"),
    ],
)
def test_other_faults_of_a_query_are_not_called_leaks(lab, pair, setting, cause):
    with pytest.raises(InputError, match=cause):
        check(lab, pair, setting)


def test_progress_is_reported_and_a_stop_ends_the_check(lab, pair):
    reports = []

    def progress(done, total):
        reports.append(done / total)
        if done / total > 0.7:
            raise Stopped("Stopped.")

    with sampled(lab, pair, as_feature(SOUND["the last second"])) as samples, pytest.raises(Stopped):
        leaks.check(samples, lab.pool(pair), progress)
    assert reports == sorted(reports) and len(set(reports)) > 4


@pytest.mark.parametrize(("key", "stage"), [("features.sql", "features from a query"), ("label.sql", "labels")])
def test_a_stop_ends_a_query_that_is_running(lab, pair, key, stage):
    endless = "SELECT symbol, date, seq, (SELECT sum(hash(i) % 3) FROM range(10000000000000) t(i))::DOUBLE AS label"
    setting, seen = f"{key}={endless}{', ts AS known_ts' * (key == 'label.sql')} FROM book", []

    def stop_at_second_report(name, done=0, total=0):
        seen.append(name)
        if seen.count(stage) == 2:
            raise Stopped("Stopped.")

    arguments = lab.workspace, lab.pool(pair), study(setting, "features.window=5"), None, stop_at_second_report
    with pytest.raises(Stopped), preparing.prepare(*arguments, check_leaks=False):
        pass


def test_a_query_sees_the_columns_that_it_does_not_name(lab, pair):
    deep = "lead(greatest(*COLUMNS('_sz_3$')))"
    with pytest.raises(LeakError, match="'mine' changes"):
        check(lab, pair, as_feature(f"{deep} OVER ({DAY})"))


def test_a_result_in_any_order_gives_each_sample_its_days_last_value(lab, week):
    shuffled = as_feature("seq + day(date) / 100 + (symbol = 'BBB')::INT / 2") + " WHERE seq % 5 = 4 ORDER BY hash(ts)"
    with sampled(lab, week, shuffled) as samples:
        keys = samples.keys(np.arange(len(samples)))
        latest = (pl.col("seq") + 1) // 5 * 5 - 1
        expected = pl.when(latest >= 0).then(latest + pl.col("date").dt.day() / 100 + (pl.col("symbol") == "BBB") / 2)
        assert np.allclose(samples.x[0 : len(samples)][:, -1], keys.select(expected).to_series(), 0, 0.004, True)


def test_a_pass_is_remembered_only_for_the_same_query_settings_and_rows(lab, pair, quiet_pair):
    def computations(data, *settings):
        reports = []
        with sampled(lab, data, *settings) as samples:
            leaks.check(samples, lab.pool(data), lambda *report: reports.append(report))
        return len(reports)

    first = computations(pair, as_feature("mid"))
    assert first and not computations(pair, as_feature("mid"), "features.window=7", "seed=2")
    assert 0 < computations(pair, as_feature("spread")) < first
    assert computations(quiet_pair, as_feature("mid")) and computations(pair, "samples.clock=events")
    for _ in range(2):
        with pytest.raises(LeakError):
            computations(pair, as_feature(LEAKS["lead"]))
