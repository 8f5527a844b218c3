"""`label.sql` and the triple barrier."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lobtui.data.simulate import Market, write_days
from lobtui.dataset import preview
from lobtui.dataset.targets.barriers import first_at_least
from lobtui.errors import InputError, LeakError
from lobtui.pipeline import preparing
from lobtui.study import toml
from tests.helpers import as_settings, dataset, study, write_bars
from tests.test_docs import blocks

BARS = ("data.kind=bars", "features.groups=returns", "features.window=2")
BOOK = ("features.groups=imbalance", "features.window=2")


@pytest.fixture(scope="module")
def minutes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("minutes")
    write_days(folder, Market("planted", minutes=2, levels=1, seed=2), ["AAA", "BBB"], date(2024, 1, 2), 1)
    return folder


def on_bars(label="lead(close, 3) OVER w - close", known="lead(known_ts, 3) OVER w", rest=""):
    window = "WINDOW w AS (PARTITION BY symbol ORDER BY seq)"
    return f"SELECT symbol, date, seq, {label} AS label, {known} AS known_ts FROM bars {window} {rest}"


def on_book(label="lead(mid, 30) OVER w - mid", known="lead(ts, 30) OVER w"):
    window = "WINDOW w AS (PARTITION BY symbol, date ORDER BY seq)"
    return f"SELECT symbol, date, seq, {label} AS label, {known} AS known_ts FROM book {window}"


def in_two_seconds(known="a.ts + INTERVAL 2 SECOND"):
    return f"""
        WITH b AS (SELECT symbol, date, ts, arg_max(mid, seq) AS mid FROM book GROUP BY ALL)
        SELECT a.symbol, a.date, a.seq, b.mid - a.mid AS label, {known} AS known_ts
        FROM book a ASOF JOIN b ON a.symbol = b.symbol AND a.date = b.date AND a.ts + INTERVAL 2 SECOND >= b.ts
        WHERE a.ts + INTERVAL 2 SECOND <= (SELECT max(ts) FROM book)"""


def checked(lab, data, *settings):
    with preparing.prepare(lab.workspace, lab.pool(data), study(*settings)) as found:
        return found


def hours(count):
    return [datetime(2024, 1, 1) + timedelta(hours=k) for k in range(count)]


@pytest.fixture
def walk(tmp_path):
    close = 100 + np.random.default_rng(0).choice([-1, 0, 1], 300).cumsum()
    return write_bars(tmp_path / "AUSDT.csv", hours(300), close)


def test_a_query_that_restates_a_bundled_label_gives_the_same_dataset(lab, walk, minutes):
    for data, common, bundled, query in [
        (walk, BARS, "label.horizon=3", on_bars("coalesce(lead(close, 3) OVER w - close, 0)")),
        (minutes, BOOK, "label.horizon_ms=2000", in_two_seconds()),
    ]:
        ours, theirs = checked(lab, data, *common, f"label.sql={query}"), dataset(lab, data, *common, bundled)
        for period in ("train", "validation"):
            rows = getattr(theirs.folds[0], period)
            assert np.array_equal(getattr(ours.folds[0], period), rows)
            assert np.array_equal(ours.first_values()[rows], theirs.first_values()[rows])
            assert np.array_equal(ours.labels.known_row[rows], theirs.labels.known_row[rows])
            assert np.allclose(ours.labels.moves[rows], theirs.labels.moves[rows], atol=1e-3)


@pytest.mark.parametrize("kind", ["move", "returns"])
def test_rows_are_purged_by_their_own_known_ts_in_every_fold(lab, walk, kind):
    query = on_bars(known="known_ts + to_hours(3 + seq % 2 * 12)")
    models = ("models.ridge.kind=ridge", "only=ridge") if kind == "returns" else ()
    data = dataset(lab, walk, *BARS, *models, f"label.sql={query}", f"label.kind={kind}", "split.kind=rolling")
    ts, known_ns = data.source.ts, data.source.ts + (3 + data.source.seq % 2 * 12) * 3600 * 10**9
    for fold, period in zip(data.folds, data.periods, strict=True):
        for kept, rows, later in [
            (fold.train, period.train, fold.validation),
            (fold.validation, period.validation, fold.test),
        ]:
            start = ts[period.validation[0] if later is fold.validation else later[0]]
            assert np.array_equal(kept, rows[known_ns[rows] <= start]) and len(kept) < len(rows)


def test_true_and_false_are_two_classes(lab, walk):
    data = dataset(lab, walk, *BARS, "label.kind=direction", f"label.sql={on_bars('lead(close, 3) OVER w > close')}")
    assert np.array_equal(data.first_values()[:-3], data.source.mid[3:] > data.source.mid[:-3])


UNDERSTATED = {
    "by one bar": on_bars(known="lead(known_ts, 2) OVER w"),
    "only for a large loss": on_bars(known="lead(known_ts, 3) OVER w - to_hours((label < -2)::INT)"),
    "by a threshold from all the data": on_bars("lead(close, 3) OVER w - avg(close) OVER ()"),
    "by which rows it keeps": on_bars(rest="QUALIFY lead(close, 9) OVER w > close"),
}


@pytest.mark.parametrize("case", UNDERSTATED)
def test_a_known_ts_that_is_too_early_is_a_leak_on_bars(lab, walk, case):
    with pytest.raises(LeakError, match=r"label\.sql: the label of AUSDT .* after its known_ts"):
        checked(lab, walk, *BARS, f"label.sql={UNDERSTATED[case]}")


@pytest.mark.parametrize(
    "query",
    [
        on_book(known="lead(ts, 28) OVER w"),
        on_book("lead(side, 30) OVER w", "lead(ts, 10) OVER w"),  # no price or size
        in_two_seconds("b.ts - INTERVAL 1 MILLISECOND"),
    ],
)
def test_a_known_ts_that_is_too_early_is_a_leak_on_a_book(lab, minutes, query):
    with pytest.raises(LeakError, match=r"label\.sql"):
        checked(lab, minutes, *BOOK, f"label.sql={query}")


def test_a_sound_label_with_ties_passes(lab, minutes):
    mean = "avg(mid) OVER (w ROWS BETWEEN 1 FOLLOWING AND 30 FOLLOWING)"
    label = f"if(lead(mid, 30) OVER w IS NULL, NULL, sign({mean} - mid))"
    assert checked(lab, minutes, *BOOK, f"label.sql={on_book(label)}").labels.labelled.mean() > 0.9


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT symbol, date, seq, 1 AS label FROM bars", "one column named known_ts"),
        ("SELECT nonsense", "label.sql: .*nonsense"),
        (on_bars("'up'"), "label is VARCHAR"),
        (on_bars(known="date"), "known_ts is DATE"),
        (f"({on_bars()}) UNION ALL ({on_bars()})", "several rows, first at AUSDT 2024-01-01"),
        (on_bars(known="if(seq % 24 = 5, NULL, lead(known_ts, 3) OVER w)"), "a label with a NULL known_ts"),
        (on_bars("NULL::DOUBLE"), "NULL label or a NULL known_ts for every sample"),
        (on_bars("'inf'::DOUBLE"), "an infinite label"),
        (on_bars("seq % 3 - 1", "ts"), "a known_ts before the row"),
        (on_bars("seq % 3 - 1", "known_ts"), "nothing is left to predict"),
        (on_bars("seq % 3"), "no label is negative"),
        (on_bars(known="known_ts + INTERVAL 1 YEAR"), "after the end"),
        (on_bars().replace("date, seq,", "date, -seq AS seq,"), "no row with a sample's"),
        (on_bars("random() - 0.5"), "changes each time"),
    ],
)
def test_a_faulty_query_is_refused_with_its_fault(lab, walk, query, message):
    with pytest.raises(InputError, match=message):
        (checked if "random" in query else dataset)(lab, walk, *BARS, f"label.sql={query}")


@given(st.lists(st.integers(0, 9), min_size=1, max_size=70), st.integers(0, 9), st.integers(0, 70))
def test_the_first_touch_is_that_of_a_plain_search(values, least, length):
    start = np.arange(len(values) + 1)
    stop = np.minimum(start + length, len(values))
    expected = [next((k for k in range(a, b) if values[k] >= least), b) for a, b in zip(start, stop, strict=True)]
    assert first_at_least(np.array(values), start, stop, np.full(len(start), least)).tolist() == expected


def test_barriers_on_bars_read_highs_lows_and_opens(lab, tmp_path):
    flat = (100, 100.5, 99.5, 100)
    rise, fall, both, gap = (100, 102, 99.5, 100), (100, 100.5, 98, 100), (100, 102, 98, 100), (97, 102, 97, 100)
    bars = np.array([flat, flat, rise, flat, fall, flat, both, flat, gap, *[flat] * 100], float)
    path = write_bars(tmp_path / "AUSDT.csv", hours(109), bars[:, 3], open=bars[:, 0], high=bars[:, 1], low=bars[:, 2])
    data = dataset(
        lab, path, *BARS, "label.kind=barrier", "label.barrier_units=bps", "label.upper=100", "label.horizon=2"
    )
    assert data.first_values()[:9].tolist() == [2, 2, 0, 0, -1, -1, 0, 0, 1]
    assert data.labels.known_row[:9].tolist() == [2, 2, 4, 4, -1, -1, 8, 8, 10]
    assert np.allclose(data.labels.moves[[0, 2, 6, 8], 0], [100.5, -99.5, -300, 0], atol=0.01)
    assert "No label on 2 rows" in data.labels.remarks[0] and not data.labels.labelled[-2:].any()


@pytest.mark.parametrize("limit", ["label.horizon=8", "label.horizon_ms=4000"])
def test_barriers_on_a_book_are_those_of_a_plain_loop(lab, minutes, limit):
    settings = ("label.kind=barrier", "label.upper=0.8", "label.lower=1.2", "label.volatility_window=20", limit)
    data = dataset(lab, minutes, *BOOK, *settings, "data.symbols=AAA")
    book = lab.sql("SELECT epoch_ns(ts) AS ts, arg_max(mid, seq) AS mid FROM book WHERE symbol = 'AAA' GROUP BY 1")
    ts, mid, labels = data.source.ts, data.source.mid, data.labels
    assert not labels.labelled[:10].any() and set(labels.signs[labels.labelled]) == {-1, 0, 1}
    for row in np.flatnonzero(labels.labelled)[20::5]:
        squares = np.sum(np.diff(np.log(mid[row - 20 : row + 1])) ** 2)
        end, share = (ts[row] + 4 * 10**9, 4e9 / (ts[row] - ts[row - 20])) if "ms" in limit else (ts[row + 8], 8 / 20)
        sigma, expected = max(np.sqrt(squares * share), 1e-9), (0, end)
        for moment, price in book.filter(pl.col("ts").is_between(ts[row] + 1, end)).sort("ts").iter_rows():
            if not -1.2 * sigma < (move := np.log(price / mid[row])) < 0.8 * sigma:
                expected = np.sign(move), moment
                break
        assert (labels.signs[row], labels.known_ns[row]) == expected


@pytest.mark.parametrize(
    ("settings", "swept"),
    [
        ({"label.kind": "barrier", "label.horizon": 5}, {'sweep."label.upper"': [0.5, 1]}),
        ({"label.sql": on_bars()}, {'sweep."models.logistic.penalty"': [0.5, 1]}),
        ({"label.sql": on_bars(), "label.kind": "returns", "models.ridge.kind": "ridge", "only": "ridge"}, {}),
    ],
)
def test_own_labels_are_previewed_traded_graded_swept_and_predicted(lab, walk, settings, swept):
    settings = [*BARS, *as_settings({"only": "logistic"} | settings)]
    if swept:
        run = lab.sweep("imbalance", [*settings, *as_settings(swept), "sweep.rank=direction_auc"], data=walk)
    else:
        run = lab.run("imbalance", settings, data=walk)
    previewed = preview.preview(lab.workspace, lab.pool(walk), study(*settings))
    assert previewed.rows["test"] < run.predictions().filter(split="test").height <= 150
    assert previewed.independent_samples < previewed.rows["train"] / 2 and run.equity().height
    assert lab.predict(run, walk).height == 299


@pytest.mark.parametrize(
    ("settings", "mirrored"),
    [
        (["label.kind=barrier", "label.horizon=8"], True),
        (["label.kind=barrier", "label.horizon=8", "label.lower=2"], False),
        ([f"label.sql={on_book()}"], False),
    ],
)
def test_only_a_label_that_turns_over_is_mirrored(lab, minutes, settings, mirrored):
    source = dataset(lab, minutes, *BOOK, "features.mirror=true", *settings).source
    assert (source.mirror(source.names) is not None) == mirrored
    assert any("mirror" in remark for remark in source.remarks) != mirrored


@pytest.mark.parametrize(
    "label",
    [
        {"label.kind": "barrier", "label.barrier_units": "bps", "label.upper": 300, "label.lower": 20},
        {"label.sql": on_bars("lead(close, 3) OVER w - lag(close, 5) OVER w"), "label.kind": "direction"},
    ],
)
def test_a_label_that_can_be_predicted_on_a_random_walk_shows_no_skill(lab, tmp_path, label):
    volatility = np.repeat(np.tile([0.002, 0.02], 15), 100)
    close = 100 * np.exp(np.cumsum(volatility * np.random.default_rng(1).normal(size=3000)))
    settings = {"only": "logistic", "features.groups": "returns,volatility", "backtest.enabled": False} | label
    horizon = [] if "label.sql" in label else ["label.horizon=5"]
    path = write_bars(tmp_path / "AUSDT.csv", hours(3000), close)
    result = lab.run("imbalance", [*BARS, *as_settings(settings), *horizon], data=path)
    assert result.summary["models"]["logistic"]["test"]["direction_auc"] > 0.6
    assert result.verdict["grade"] in ("no-skill", "inconclusive") and "price's own" in result.verdict["reasons"][0]


def test_a_query_that_points_the_way_of_the_price_can_show_skill(lab, day):
    settings = [*BOOK, "only=logistic", "backtest.enabled=false", f"label.sql={on_book()}"]
    assert lab.run("imbalance", settings, data=day).verdict["grade"] == "skill"


def test_the_queries_in_the_docs_are_sound(lab, minutes, walk):
    barrier, query = blocks("labels.md", "toml")
    assert toml.parse(barrier).label.barriers == (1.5, 1)
    assert checked(lab, minutes, *BOOK, f"label.sql={toml.parse(query).label.sql}").labels.labelled.any()
    assert checked(lab, walk, *BARS, f"label.sql={blocks('labels.md', 'sql')[0]}").labels.labelled.any()
