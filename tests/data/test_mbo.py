from collections import defaultdict

import databento_dbn as dbn
import polars as pl
import pyarrow as pa
import pytest

from lobtui.data import facts, table
from lobtui.data.columns import level_columns
from lobtui.data.readers import level3
from lobtui.errors import InputError
from tests.data.orders import LAST, NOON, SNAPSHOT, Record, apply, best_levels, made_up, write_csv, write_dbn

HOUR = 3600 * 10**9
EVENTS = "SELECT type, order_id, size, price, side FROM book ORDER BY date, seq"


def stored(lab, levels):
    query = (
        f"SELECT epoch_ns(ts), date, type, order_id, size, price, side, {', '.join(level_columns(levels))} FROM book"
    )
    return lab.sql(f"{query} ORDER BY date, seq").rows()


def replay(orders, kind, order_id, size, price, side):
    """LOBSTER's rules, by which the stored rows alone must give the orders."""
    if kind == 0 and order_id is None:
        orders.clear()
    elif kind in (0, 1):
        assert order_id not in orders
        orders[order_id] = side, price, size
    elif order_id:
        left = orders[order_id][2] - size
        assert left >= 0
        assert kind == 6 or (orders[order_id][:2] == (side, price) and (kind == 4 or (kind == 3) == (left == 0)))
        orders[order_id] = (*orders[order_id][:2], left)
        if not left:
            del orders[order_id]


def hold_to_plain_rebuild(rows, records, levels, every=1):
    """After each of the vendor's events, the rows must have given its orders and its book."""
    theirs, ours, place, day = {}, {}, 0, None
    for k, record in enumerate(records):
        apply(theirs, record)
        if not record.flags & LAST or (k + 1 < len(records) and records[k + 1].ts_recv == record.ts_recv):
            continue
        while place < len(rows) and rows[place][0] <= record.ts_recv:
            ours, day = ours if rows[place][1] == day else {}, rows[place][1]
            replay(ours, *rows[place][2:7])
            assert every > 1 or rows[place][2] == 0 or rows[place][7:] == best_levels(ours, levels)
            place += 1
        if k % every == 0:
            assert ours == theirs
            assert rows[place - 1][7:] == best_levels(theirs, levels)
    assert place == len(rows)


@pytest.mark.parametrize("seed", range(3))
def test_the_rows_give_the_vendors_orders_book_and_volume(lab, monkeypatch, tmp_path, seed):
    monkeypatch.setattr(level3, "_BATCH_RECORDS", 97)
    monkeypatch.setattr(table, "BLOCK_BYTES", 20_000)
    records = made_up(seed, 900, step_ns=100 * 10**9)
    parts = lab.import_data(write_csv("a.csv", records), levels=3)
    assert [part.date for part in parts] == ["2024-03-12", "2024-03-13"]
    hold_to_plain_rebuild(stored(lab, 3), records, 3)
    traded = lab.sql("SELECT side, sum(size) FROM trades GROUP BY side ORDER BY side").rows()
    assert traded == [(s, sum(r.size for r in records if r[1:3] == ("T", name))) for s, name in ((-1, "A"), (1, "B"))]
    monkeypatch.undo()
    monkeypatch.chdir(tmp_path)  # which that undid too
    assert [part.id for part in lab.import_data(write_dbn("a.dbn", records), levels=3)] == [part.id for part in parts]


def in_turn(*events):
    """Each list of (action, side, price, size, order id) is one event, a second after the last."""
    return [
        Record(NOON + second * 10**9, *fields, LAST * (k == len(event)))
        for second, event in enumerate(events)
        for k, fields in enumerate(event, 1)
    ]


def test_each_kind_of_record_means_what_lobsters_rows_do(lab):
    records = in_turn(
        [("A", "A", 101.0, 5, 1), ("A", "B", 99.0, 5, 2)],
        [("T", "B", 101.0, 3, 0), ("F", "A", 101.0, 2, 1), ("C", "A", 101.0, 2, 1)],
        [("M", "B", 99.0, 4, 2)],
        [("M", "B", 99.0, 6, 2)],
        [("T", "N", 100.0, 7, 0)],
        [("R", "N", None, 0, 0)],
    )
    lab.import_data(write_csv("a.csv", records))
    assert lab.sql(EVENTS).rows()[2:] == [
        (4, 1, 2, 101, -1),
        (5, 0, 1, 101, -1),
        (2, 2, 1, 99, 1),
        (3, 2, 4, 99, 1),
        (1, 2, 6, 99, 1),
        (5, 0, 7, 100, None),
        (0, None, None, None, None),
    ]


def test_a_snapshot_keeps_its_queue_order_and_takes_the_next_records_time(lab):
    def snapshot(ts):
        orders = [("A", "B", 99.0, 1, 9), ("A", "B", 99.0, 2, 3), ("A", "A", 101.0, 4, 5)]
        return [Record(ts, *fields, SNAPSHOT) for fields in orders]

    first = [*snapshot(NOON - 16 * HOUR), Record(NOON, "A", "B", 98.0, 1, 1, LAST)]
    second = [*snapshot(NOON + 8 * HOUR), Record(NOON + 9 * HOUR, "C", "B", 99.0, 1, 9, LAST)]
    (part,) = lab.import_data([write_csv("1.csv", first), write_csv("2.csv", second)])
    assert (part.date, part.first_ts_ns) == ("2024-03-12", NOON)
    rows = lab.sql("SELECT type, order_id, bid_sz_1, bid_sz_2, ask_sz_1 FROM book ORDER BY seq").rows()
    listed = [(0, order_id, 3, None, 4) for order_id in (None, 9, 3, 5)]
    assert rows == [*listed[1:], (1, 1, 3, 1, 4), *listed, (3, 9, 2, None, 4)]


def test_a_book_is_halted_from_when_it_crosses_until_its_auction(lab):
    records = in_turn(
        [("A", "A", 100.0, 5, 1), ("A", "B", 99.0, 5, 2)],
        [("A", "B", 102.0, 2, 3)],
        [("M", "B", 98.0, 2, 3)],
        [("M", "B", 102.0, 2, 3)],
        [
            ("T", "N", 100.0, 2, 0),
            ("F", "N", 100.0, 2, 3),
            ("F", "N", 100.0, 2, 1),
            ("C", "B", 102.0, 2, 3),
            ("M", "A", 100.0, 3, 1),
        ],
        [("A", "B", 100.0, 1, 4), ("C", "A", 100.0, 3, 1)],
    )
    lab.import_data(write_csv("a.csv", records))
    rows = lab.sql("SELECT type, halted FROM book ORDER BY seq").rows()
    assert rows[2:] == [(kind, True) for kind in (1, 3, 1, 3, 1, 6)] + [(kind, False) for kind in (6, 1, 3)]


def test_rows_that_cannot_be_trusted_are_counted_and_halted(lab):
    records = in_turn([("A", "B", 99.0, 5, 1)], [("C", "B", 98.0, 1, 8)], [("C", "B", 99.5, 1, 9)])
    records.append(Record(NOON + 10**10, "A", "A", 101.0, 1, 2, LAST | 4))
    (part,) = lab.import_data(write_csv("a.csv", records))
    assert lab.sql("SELECT halted FROM book ORDER BY seq")["halted"].to_list() == [False, False, True, True]
    assert (part.quality.flagged, part.quality.halts) == (2, 0)


def test_orders_carry_into_the_next_file_only_if_it_follows_on(lab):
    files = [
        write_csv(f"{k}.csv", [Record(NOON + after_ns, "A", "B", 99.0, 1, k, LAST)])
        for k, after_ns in enumerate([0, 10**9, HOUR], 1)
    ]
    lab.import_data(files)
    assert lab.sql("SELECT bid_sz_1 FROM book ORDER BY seq")["bid_sz_1"].to_list() == [1, 2, None, 1]


def test_each_publisher_has_its_own_orders(lab):
    for name, publisher in (("a.csv", 39), ("b.csv", 42)):
        write_csv(name, in_turn([("A", "B", 99.0, publisher, 1)]), "ACME", publisher)
    pl.concat([pl.read_csv("a.csv"), pl.read_csv("b.csv")]).write_csv("both.csv")
    lab.import_data("both.csv")
    assert lab.sql("SELECT symbol, bid_sz_1 FROM book ORDER BY 2").rows() == [("ACME@XCHI", 39), ("ACME@EPRL", 42)]
    with pytest.raises(InputError, match="line 2: this publisher gives price levels"):
        lab.import_data(write_csv("top.csv", [Record(NOON, "A", "B", 99.0, 1, 0, 64)]))


def test_real_orders_give_every_row_of_the_vendors_price_levels(lab, real_data):
    source = real_data / "mbo" / "ARL_2025-07-17.mbo.csv.gz"
    lab.import_data(source)
    records = pl.read_csv(source).select(
        "sequence", ts=pl.col("ts_recv").str.to_datetime(time_unit="ns", time_zone="UTC").to_physical()
    )
    times = dict(records.rows())
    ours = defaultdict(list)
    for ts, _, kind, order_id, _, price, _, *book in stored(lab, 10):
        ours[ts, "RACCTT"[kind], order_id if kind in (1, 2, 3) else price].append(tuple(book))
    names = [f"{side}_{field}_0{k}" for k in range(10) for side in ("ask", "bid") for field in ("px", "sz")]
    key = pl.read_csv(real_data / "mbo" / "ARL_2025-07-17.mbp-10.csv.gz", infer_schema_length=None)
    assert key.height == 3928
    for row in key.iter_rows(named=True):
        which = row["order_id"] if row["action"] in "AC" else row["price"]
        books = ours[times[row["sequence"]], row["action"], which]
        assert tuple(row[name] or None for name in names) in books, row


def test_real_futures_agree_with_the_makers_decoder_and_run_a_study(lab, real_data):
    source = real_data / "mbo" / "esh4-glbx-mdp3-20231225.mbo.dbn.zst"
    (part,) = lab.import_data(source, levels=5)
    assert (part.symbol, part.date, facts.venue(part)) == ("ESH4", "2023-12-25", ("XCME", "file"))
    decoder = dbn.DBNDecoder()
    decoder.write(pa.input_stream(source).read())
    records = [
        Record(r.ts_recv, str(r.action), str(r.side), r.price / 1e9, r.size, r.order_id, r.flags)
        for r in decoder.decode()[1:]
    ]
    hold_to_plain_rebuild(stored(lab, 5), records, 5, every=500)
    continuous = sum(record.size for record in records if record.action == "T" and record.side != "N")
    assert lab.sql("SELECT sum(size) FROM trades").item() == continuous
    halt = lab.sql("SELECT min(local_time)::TEXT, max(local_time)::TEXT FROM book WHERE halted").row(0)
    assert [time[:8] for time in halt] == ["16:00:00", "17:00:00"]
    summary = lab.run(settings={"only": "logistic"}).summary
    assert summary["backtests"]
