"""Damaged files are named, or made again, and never read as data."""

import random
import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
import torch

from benchmarks import flips
from benchmarks.flips import flip
from lobtui import api, chunks
from lobtui.audit import ledger
from lobtui.cli import invoke
from lobtui.data import catalog, narrowing, restating, sql
from lobtui.data.feeds.book_builder import Row
from lobtui.data.parts import RECOVERED
from lobtui.data.recording import RecordedDay
from lobtui.data.statement import Statement
from lobtui.errors import DamagedError, LobtuiError
from lobtui.pipeline import artifacts
from lobtui.training.progress import Callbacks
from tests.helpers import sampled


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    flips.small_store(folder)
    return folder


@pytest.fixture
def lab(original, tmp_path):
    return api.open(shutil.copytree(original / "workspace", tmp_path / "workspace"))


def damage(lab, symbol, day=None):
    store = catalog.own_store(lab.workspace)
    part = next(part for part in store.parts() if part.symbol == symbol and day in (None, part.date))
    flip(store.path(part), 8 * 200)
    return part


def test_no_flip_is_read(lab):
    assert flips.trial(lab, 8, random.Random(0)) == {"refused": 16}
    flips.forget_checksums(lab)
    outcomes = flips.trial(lab, 8, random.Random(0))
    assert outcomes["refused"] and not outcomes["wrong"]


@pytest.mark.parametrize("has_checksums", [True, False])
def test_an_import_repairs(lab, original, has_checksums):
    if not has_checksums:
        flips.forget_checksums(lab)
    before = [lab.sql(f"FROM {view} ORDER BY ALL") for view in ("book", "bars")]
    damage(lab, "SIMAUSDT")
    part = damage(lab, "BBB", "2024-01-03")
    with pytest.raises(DamagedError, match=f"BBB 2024-01-03 is damaged .* Import {part.origin} again"):
        lab.sql("SELECT count(*) FROM trades")
    assert lab.sql("SELECT count(*) FROM book WHERE date = '2024-01-02'").item()
    lab.import_data(original / "data")
    assert all(
        lab.sql(f"FROM {view} ORDER BY ALL").equals(rows) for view, rows in zip(("book", "bars"), before, strict=True)
    )


def test_an_import_repairs_the_version_that_earlier_runs_read(lab, original):
    earlier = [part for part in lab.pool().parts if part.symbol == "AAA"]
    restating.state(lab.workspace, earlier, Statement(prices="adjusted"))
    damage(lab, "AAA")
    lab.import_data(original / "data")
    pool = catalog.versions(lab.workspace, [part.id for part in earlier])
    assert [pool.scan(part).collect().height for part in pool.parts] == [part.rows for part in earlier]


# With the days of a book, of four, that each must open.
QUERIES = {
    "FROM book WHERE symbol = 'BBB' AND date = '2024-01-03' AND seq < 9": 1,
    "SELECT count(*) FROM Trades t WHERE t.date BETWEEN DATE '2024-01-03' AND '2025-01-01'": 2,
    "SELECT count(*) FROM book WHERE symbol = 'AAA' OR seq = 0": 4,
    "SELECT count(*) FROM book WHERE lower(symbol) IN ('aaa') AND (SELECT max(date) FROM book) > date": 4,
    "SELECT count(*) FROM book a WHERE date = '2024-01-02' AND EXISTS (FROM book b WHERE a.symbol = 'AAA')": 4,
    "SELECT count(*) FROM book b(date, symbol) WHERE date = 'AAA'": 4,
    "WITH book AS (SELECT 'AAA' AS symbol FROM trades) SELECT count(*) FROM book WHERE symbol = 'AAA'": 4,
    "SELECT count(*) FROM query_table('book')": 4,
    "FROM book WHERE symbol = 'none'": 1,
    "DESCRIBE book": 1,
    "FROM book LIMIT 5": 1,
    "FROM book LIMIT 50000": 4,
    "SELECT count(*) FROM book LIMIT 5": 4,
    "SELECT DISTINCT symbol FROM book LIMIT 5": 4,
    "SELECT symbol FROM book GROUP BY ALL LIMIT 5": 4,
    "SELECT count(*) FROM bars WHERE symbol = 'SIMAUSDT' AND date = '2023-01-05'": 0,
}


def test_a_query_opens_only_what_it_can_read(lab):
    pool = lab.pool()
    with sql.connect(lab.workspace, pool) as whole:
        for query, days in QUERIES.items():
            assert len(narrowing.for_query(pool, query).of("book").parts) == days, query
            assert lab.sql(query).sort(pl.all()).rows() == whole.sql(query).pl().sort(pl.all()).rows(), query


def test_caches_are_made_again(lab, original):
    def read():
        with sampled(lab, original / "data") as books:
            features = np.array(books.x[:]).tobytes()
        with sampled(lab, original / "data", name="crypto-forecast") as bars:
            return features, np.array(bars.x[:]).tobytes()

    before = read()
    cached = list(lab.workspace.cache.glob("features/*/*"))
    assert len(cached) > 3
    for path in cached:
        flip(path, 8 * (path.stat().st_size // 2))
    assert read() == before
    shutil.rmtree(lab.workspace.cache)
    assert read() == before


def test_the_copy_without_sealed_rows_is_made_again(lab):
    lab.holdout("2023-01-05")
    before = lab.sql("FROM bars")
    flip(next(lab.workspace.cache.glob("unsealed/*.parquet")), 8 * 200)
    assert lab.sql("FROM bars").equals(before)


def test_the_spare_manifest_is_never_behind(lab):
    store = catalog.own_store(lab.workspace)
    store.remove(store.parts()[:1])
    before, path = store.parts(), store.root / "manifest.json"
    flip(path, 8 * path.read_bytes().index(b"2024-01"))
    assert store.parts() == before
    path.unlink()
    assert store.parts() == before


def test_a_lost_manifest_is_made_from_the_files(lab, original, capsys):
    lab.holdout("2024-01-03")
    store = catalog.own_store(lab.workspace)
    imported, before = store.parts(), lab.sql("FROM book ORDER BY ALL")
    recorded = RecordedDay(store, "BTC", date(2024, 1, 5), 2)
    book = [(100.01, 1.0), (100.02, 1.0)], [(100.0, 1.0), (99.99, 1.0)]
    recorded.append([recorded.numbered([Row(1_704_412_800 * 10**9 + k, 4, 1.0, 100.0, 1, *book) for k in range(5)])])
    flip(next(store.root.glob("recorded/heads/*.json")), -99)
    with pytest.raises(DamagedError, match="lobtui repair"):
        store.parts()
    invoke(["repair", "-w", str(lab.workspace.root)])
    assert recorded.part.id in {part.id for part in store.parts()}
    lost = damage(lab, "BBB", "2024-01-03")
    for path in store.root.glob("manifest*.json"):
        path.unlink()
    for use in (lambda: lab.sql("FROM book"), lambda: lab.import_data(original / "data")):
        with pytest.raises(DamagedError, match="lobtui repair"):
            use()
    with pytest.raises(LobtuiError, match="1 file cannot"):
        invoke(["repair", "-w", str(lab.workspace.root)])
    said = capsys.readouterr().out
    assert "Recovered AAA 2024-01-02" in said and "Lost with" in said and f"{lost.id}.parquet is left out" in said
    assert lab.sql("FROM book ORDER BY ALL").select(before.columns).equals(before)
    lab.import_data(original / "data")
    assert set(store.parts()) == {*imported, replace(recorded.part, origin=RECOVERED)}


def test_a_damaged_ledger_never_lowers_the_count(lab):
    rows, rng = {"X 1": [0, 10]}, random.Random(0)
    own, other = ledger.Shown("a" * 20, frozenset(["0" * 20])), ledger.Shown("b" * 20, frozenset(c * 20 for c in "123"))
    ledger.record(lab.workspace, other, rows)
    folder = lab.workspace.store / "looks"
    for counts in ((4,), (4, 5)):  # with the spare copy, and without
        for path in sorted(folder.rglob("*.json")) * 20:
            flip(path, bit := rng.randrange(8 * path.stat().st_size))
            assert ledger.count(lab.workspace, own, rows) in counts
            flip(path, bit)
        shutil.rmtree(folder / "spare", ignore_errors=True)
    for path in folder.rglob("*.json"):
        path.write_text("")
    assert ledger.damaged(lab.workspace) and ledger.count(lab.workspace, own, rows) > 1
    ledger.record(lab.workspace, other, rows)
    assert not ledger.damaged(lab.workspace) and ledger.count(lab.workspace, own, {"Y 1": [0, 10]}) == 1


def test_a_damaged_chunk_is_refused_and_not_merged(lab, monkeypatch):
    monkeypatch.setattr(chunks, "FAN_IN", 2)
    pool = lab.pool()
    part = replace(pool.parts[0], source="recorded", rows=4)
    writer, rows = chunks.ChunkWriter(pool.store.path(part), 0), pool.scan(pool.parts[0]).head(4).collect()
    writer.append(rows[:2])
    writer.append(rows[2:])
    assert pool.scan(part).collect().equals(rows)
    flip(pool.files(part)[0][0], 8 * 200)
    writer.merge()
    with pytest.raises(DamagedError, match=r"AAA 2024-01-02 is damaged .* backup"):
        pool.scan(part)


def test_a_damaged_model_is_named_and_a_damaged_checkpoint_dropped(tmp_path):
    artifacts.save(model := tmp_path / "model.safetensors", {"w": np.ones(9)}, {})
    flip(model, -1)
    with pytest.raises(DamagedError, match=r"model\.safetensors is missing or damaged"):
        artifacts.load(model)
    said = []
    callbacks = Callbacks(report=said.append, checkpoint=tmp_path / "model.checkpoint")
    callbacks.save_checkpoint({"w": torch.ones(9), "step": torch.tensor(3)})
    assert callbacks.load_checkpoint()["step"] == 3
    flip(callbacks.checkpoint, -1)
    assert not callbacks.load_checkpoint() and "damaged" in said[0].text
