"""The cache of features, its bound, `lobtui clean`, and samples that are too many for memory."""

import json
import os
import shutil
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from lobtui import api, cache, files, plugins, spill
from lobtui.cli import invoke
from lobtui.data import catalog
from lobtui.data.importer import import_paths
from lobtui.dataset import prepared
from lobtui.dataset.sources.bars.features import BarFeatures
from lobtui.dataset.sources.book.features import BookFeatures
from lobtui.errors import InputError
from lobtui.venues import profiles
from tests.helpers import sampled

TWO_DAYS = "data.symbols=AAA", "data.end=2024-01-03"


@pytest.fixture(scope="module")
def days(tmp_path_factory, week):
    """Three short days of two symbols, as a store to copy."""
    lab = api.open(tmp_path_factory.mktemp("days"))
    import_paths(catalog.own_store(lab.workspace), sorted(week.glob("*_2024-01-0[234]_*")))
    return lab.workspace.store


@pytest.fixture
def lab(lab, days):
    shutil.copytree(days, lab.workspace.store)
    return lab


@pytest.fixture
def computed(monkeypatch):
    """The groups that are computed, once for each day."""
    found, values = [], BookFeatures.values
    monkeypatch.setattr(BookFeatures, "values", lambda *args: found.append(args[2]) or values(*args))
    return found


def features(lab, groups, *settings, data=(), name="imbalance"):
    with sampled(lab, data, f"features.groups={groups}", *(settings or TWO_DAYS), name=name) as source:
        return dict(zip(source.names, source.x[:].T, strict=True))


def size(lab):
    return sum(entry.size for entry in cache.entries(lab.workspace))


def test_only_a_new_group_or_day_is_computed(lab, computed):
    first = features(lab, "ofi,returns")
    second = features(lab, "sizes,returns,ofi")
    assert computed == ["ofi", "returns"] * 2 + ["sizes"] * 2
    np.testing.assert_equal({name: second[name] for name in first}, first)
    assert size(lab) < len(first["ofi_1"]) * (4 * len(second) + 42)  # one copy, and the index
    computed.clear()
    features(lab, "ofi", "data.symbols=AAA", "data.end=2024-01-04")
    features(lab, "ofi", *TWO_DAYS, "features.levels=2")
    assert computed == ["ofi"] * 3


@pytest.mark.parametrize("kind", ["book", "bars"])
def test_rows_imported_again_under_a_corrected_calendar_are_computed_again(lab, tmp_path, kind):
    minutes = [*range(570, 690), *range(780, 900)]  # around Shanghai's lunch break
    times = [datetime(2024, 1, 2) + timedelta(minutes=minute) for minute in minutes]
    rows = pl.DataFrame({"time": times, "close": 10 + np.arange(len(times)) % 7 / 100})
    if kind == "book":
        rows = rows.select("time", bid_px_1="close", ask_px_1=pl.col("close") + 0.01, bid_sz_1=1, ask_sz_1=2)
    rows.write_csv(tmp_path / "LUNCH.csv")
    lab.workspace.venues.mkdir()

    def returns(calendar):
        profile = profiles.paths()["XSHG"].read_text().replace('calendar = "XSHG"', f'calendar = "{calendar}"')
        (lab.workspace.venues / "mine.toml").write_text(profile)
        catalog.own_store(lab.workspace).remove(lab.pool().parts)
        lab.import_data(tmp_path / "LUNCH.csv", venue="mine")
        return list(features(lab, "returns", f"data.kind={kind}", "samples.clock=events").values())

    assert not np.array_equal(returns("24/7"), returns("XSHG"), equal_nan=True)


def test_bars_share_groups_too(lab, coins, monkeypatch):
    first, found, compute = (
        features(lab, "returns", "seed=0", data=coins, name="crypto-forecast"),
        [],
        BarFeatures.compute,
    )
    monkeypatch.setattr(BarFeatures, "compute", lambda *args: found.append(args[2]) or compute(*args))
    second = features(lab, "candle,returns", "seed=0", data=coins, name="crypto-forecast")
    np.testing.assert_equal({name: second[name] for name in first}, first)
    assert found == ["candle"]


def test_a_reader_outlives_the_cache(lab, computed):
    query = "features.sql=SELECT symbol, date, seq, spread AS own FROM book"
    with sampled(lab, (), *TWO_DAYS, "features.groups=ofi,returns", query) as source:
        whole, rows = source.x[:], np.arange(0, len(source), 7)
        shutil.rmtree(lab.workspace.cache)
        np.testing.assert_equal(source.x.at(rows), whole[rows])
        for entry in cache.entries(lab.workspace):
            os.truncate(entry.path, entry.size // 2)
        np.testing.assert_equal(source.x[:], whole)
        assert len(computed) == 3 * 4
        shutil.rmtree(lab.workspace.cache)
        np.testing.assert_equal(source.x[-5:], whole[-5:])
        assert len(computed) == 3 * 4  # the last day that was lost is still held


def test_the_least_recently_used_go_first_and_live_ones_never(lab, computed, monkeypatch):
    for group in ("returns", "volatility", "returns"):  # these, and trade_flow, are equally wide
        features(lab, group)
    monkeypatch.setenv("LOBTUI_CACHE_GB", str((full := size(lab)) / 1e9))
    features(lab, "trade_flow")
    computed.clear()
    with sampled(lab, (), *TWO_DAYS, "features.groups=returns,trade_flow") as live:
        assert size(lab) == full
        monkeypatch.setenv("LOBTUI_CACHE_GB", "0")
        features(lab, "volatility")
        live.x[:]
        assert size(lab) == full and computed == ["volatility"] * 2
    monkeypatch.delenv("LOBTUI_CACHE_GB")
    monkeypatch.setattr(cache, "DISK_SHARE", 1e-15)
    features(lab, "ofi")
    assert size(lab) == 0


@pytest.mark.parametrize("text", ["lots", "-1", "nan", "inf"])
def test_a_bound_that_is_no_size_is_refused(lab, monkeypatch, text):
    monkeypatch.setenv("LOBTUI_CACHE_GB", text)
    with pytest.raises(InputError, match="LOBTUI_CACHE_GB must be a number"), cache.using(lab.workspace):
        pass


def test_clean_frees_only_what_nobody_needs(lab, computed, capsys):
    root, key, run = lab.workspace.root, "0123456789abcdef", "sessions/s/runs"
    doomed = [
        f"store/cache/features/{key}/{key}.arrow",
        f"store/cache/features/{key}.npy",
        "store/cache/run-settings.json",
    ]
    doomed += [f"store/staging/{key[:12]}/lock", "store/cache/unsealed/a-20240101.parquet", f"{run}/unborn/study.toml"]
    doomed += ["store/cache/sample/cache/checked/a"]
    kept = ["store/cache/features/mine/notes.txt", "store/cache/sample/book/a.parquet", f"{run}/new/study.toml"]
    kept += ["store/cache/unsealed/a-20300101.parquet", "store/cache/preferences.json", f"{run}/logless/results.json"]
    kept += ["store/scratch/202401021530/mine.csv", "store/cache/features/2024010120240131/mine.csv"]  # as if linked
    features(lab, "ofi")
    lab.holdout("2030-01-01")
    with sampled(lab, (), *TWO_DAYS) as live, files.scratch(root / "store/staging") as importing:
        for name in doomed + kept:
            files.write_text(root / name, "x" * 100)
        for name in ("unborn", "logless"):
            os.utime(root / run / name, (0, 0))
        before = size(lab)
        invoke(["clean", "--dry-run", "--json", "-w", str(root)])
        foreseen = json.loads(capsys.readouterr().out)
        assert size(lab) == before and all((root / name).exists() for name in doomed)
        cleaned = lab.clean()
        assert cleaned.to_json() == foreseen | {"dry_run": False}
        assert (cleaned.features_bytes, cleaned.other_bytes, cleaned.kept_bytes) == (before - size(lab), 500, size(lab))
        assert [name for name in doomed + kept if (root / name).exists()] == kept and importing.exists()
        computed.clear()
        assert len(live.x[:]) and not computed
    invoke(["data", "-w", str(root)])
    summary = cache.summary(lab.workspace)
    assert f"holds {summary}" in capsys.readouterr().err
    assert (str(lab.clean()), str(lab.clean())) == (f"Freed {summary}.", "There is nothing to free.")


@pytest.mark.parametrize(
    "settings",
    [
        ("label.kind=direction", "label.horizon=4", "split.kind=rolling", "split.folds=2"),
        ("label.kind=smoothed_past", "label.horizon=20", "split.test_start=2024-01-03T09:34:00"),
        ("label.kind=barrier", "label.horizon=30", "split.held_out=last"),
        ("label.kind=spread", "label.horizon_ms=3000"),
    ],
    ids=lambda settings: settings[0],
)
def test_short_pieces_on_disk_give_the_same_dataset(lab, monkeypatch, settings):
    def arrays():
        with sampled(lab, (), "samples.clock=mid_changes", "features.window=5", *settings) as source:
            data = prepared.prepare(source)
            labels, folds = data.labels, [vars(fold) for fold in data.folds]
            found = [source.ts, source.day, labels.known_row, labels.known_ns, data.first_values(), folds]
            return [*found, data.class_counts(dev=False), data.horizon_samples], labels.moves

    expected, expected_moves = arrays()
    monkeypatch.setattr(spill, "PIECE_ROWS", 37)
    monkeypatch.setattr(spill, "LEAST_BYTES", 100)
    found, moves = arrays()
    assert not found[0].flags.owndata and expected[0].flags.owndata
    np.testing.assert_equal(found, expected)
    np.testing.assert_allclose(moves, expected_moves, atol=1e-6)


@pytest.mark.parametrize("of_bars", [False, True])
def test_a_plugin_is_computed_anew_when_what_it_reads_has_changed(lab, coins, monkeypatch, of_bars):
    """Or the leak check would pass a mended helper, and training would read what the leaky one had made."""
    helper = {"scale": 1}

    def mine(context):
        return {"mine": helper["scale"] * (pl.col("close") if of_bars else context.at(pl.col("mid")))}

    monkeypatch.setitem(plugins.FEATURES, "mine", mine)
    settings, study = (["seed=0"], {"data": coins, "name": "crypto-forecast"}) if of_bars else ([], {})
    first, kept = features(lab, "returns,mine", *settings, **study), size(lab)
    helper["scale"] = 2
    np.testing.assert_equal(features(lab, "returns,mine", *settings, **study)["mine"], 2 * first["mine"])
    assert size(lab) == kept
