"""Databento's schemas beside MBO. Each is written by the makers' library, as DBN and as both spellings of CSV."""

from pathlib import Path

import databento_dbn as dbn
import pytest

from lobtui.data import facts
from lobtui.errors import InputError
from tests.data.orders import NOON, header

SECOND, MIDNIGHT = 10**9, NOON - 16 * 3600 * 10**9


def imported(lab, schema, records, symbol="ESH4", **options):
    raw = header(schema, symbol) + b"".join(map(bytes, records))
    Path("a.dbn").write_bytes(raw)
    parts = lab.import_data("a.dbn", **options)
    for pretty in (False, True):
        with Path("a.csv").open("wb") as file:
            coder = dbn.Transcoder(file, dbn.Encoding.CSV, dbn.Compression.NONE, pretty, pretty, map_symbols=True)
            coder.write(raw)
            coder.flush()
        assert [part.id for part in lab.import_data("a.csv", **options)] == [part.id for part in parts]
    return parts


def best(bid, ask):
    return dbn.BidAskPair(round(bid * 1e9), round(ask * 1e9), 3, 4, 1, 1)


def quote(second, publisher=1, action="A", bid=99.0, ask=101.0, flags=128):
    ts, price = NOON + second * SECOND, round(ask * 1e9)
    return dbn.MBP1Msg(
        publisher, 7, ts, price, 2, dbn.Action(action), dbn.Side.BID, 0, ts, flags=flags, levels=best(bid, ask)
    )


def bar(ts, publisher=1, rtype=33, close=50_890_000_000):
    return dbn.OHLCVMsg(rtype, publisher, 7, ts, close, close, close, close, 5)


def test_quotes_at_intervals_are_snapshots_with_the_last_price(lab):
    prices = [dbn.UNDEF_PRICE, 6_700_000]
    records = [
        dbn.BBOMsg(195, 1, 7, dbn.UNDEF_TIMESTAMP, price, 1, dbn.Side.NONE, NOON + k, levels=best(0.0066, 0.0068))
        for k, price in enumerate(prices)
    ]
    imported(lab, "bbo-1s", records, "6JH4")
    assert lab.sql("SELECT type, mid, last_price FROM book ORDER BY seq").rows() == [
        (0, 0.0067, None),
        (0, 0.0067, 0.0067),
    ]


def test_trades_come_with_a_quote_or_alone(lab):
    imported(lab, "tbbo", [quote(0, action="T")])
    trade = dbn.TradeMsg(2, 7, NOON, 5 * 10**9, 9, dbn.Action.TRADE, dbn.Side.ASK, 0, NOON)
    imported(lab, "trades", [trade], "F")
    assert lab.sql("SELECT symbol, side, price, size, mid FROM trades ORDER BY 1").rows() == [
        ("ESH4", 1, 101, 2, 100),
        ("F", -1, 5, 9, None),
    ]


def test_a_trade_takes_the_time_of_the_book_that_it_leaves(lab):
    records = [quote(0, action="T", flags=0), quote(0, action="C", ask=102), quote(1, action="T", flags=0), quote(2)]
    records[1].ts_recv += 7000
    imported(lab, "mbp-1", records)
    times = lab.sql(f"SELECT epoch_ns(ts) - {NOON} FROM book ORDER BY seq").to_series().to_list()
    assert times == [7000, 7000, SECOND, 2 * SECOND]


def test_bars_take_their_interval_from_the_record_and_a_day_is_known_when_it_ends(lab):
    (part,) = imported(lab, "ohlcv-1m", [bar(NOON), bar(NOON + 300 * SECOND)])
    assert (part.interval, part.instrument, facts.venue(part)) == ("1m", "futures", ("XCME", "file"))
    imported(lab, "ohlcv-1d", [bar(MIDNIGHT, publisher, 35, publisher * 10**9) for publisher in (39, 41)], "F")
    rows = lab.sql("SELECT symbol, date::TEXT, epoch_ns(known_ts), close FROM bars ORDER BY symbol, seq").rows()
    assert rows == [
        ("ESH4", "2024-03-12", NOON + 60 * SECOND, 50.89),
        ("ESH4", "2024-03-12", NOON + 360 * SECOND, 50.89),
        ("F@IEXG", "2024-03-12", MIDNIGHT + 86_400 * SECOND, 41),
        ("F@XCHI", "2024-03-12", MIDNIGHT + 86_400 * SECOND, 39),
    ]


def test_publishers_quotes_are_consolidated_and_flagged_rows_halted(lab):
    records = [quote(0, 39), quote(1, 40, bid=97, ask=103), quote(2, 39, flags=132)]
    (part,) = imported(lab, "mbp-1", records, "ACME")
    assert lab.sql("SELECT spread, halted FROM book ORDER BY seq").rows() == [(2, False), (2, False), (2, True)]
    assert part.quality.flagged == 1


def test_cmes_book_is_halted_during_its_daily_break(lab):
    imported(lab, "mbp-1", [quote(5 * 3600 + second) for second in (-1, 0, 3599, 3600)])
    assert lab.sql("SELECT halted FROM book ORDER BY seq")["halted"].to_list() == [False, True, True, False]


def test_the_publisher_says_what_is_traded_and_where(lab):
    for publisher, venue, zone in ((57, "IFEU", "Europe/London"), (101, "XEUR", "Europe/Berlin")):
        (part,) = imported(lab, "mbp-1", [quote(0, publisher)], f"S{publisher}")
        assert (part.in_file.venue, part.timezone, part.instrument) == (venue, zone, "futures")
        assert facts.venue(part) != ("XCME", "file")
    with pytest.raises(InputError, match=r"options from OPRA.*--instrument and --timezone"):
        imported(lab, "mbp-1", [quote(0, 22)])
    assert imported(lab, "mbp-1", [quote(0, 22)], instrument="futures", timezone="America/New_York")


def test_the_paperwork_of_a_download_is_not_taken_for_data(lab):
    Path("job").mkdir()
    Path("job/a.dbn").write_bytes(header("mbp-1") + bytes(quote(0)))
    Path("job/symbology.csv").write_text("raw_symbol,instrument_id,date\nESH4,7,2024-03-12\nESH4,7,2024-03-13\n")
    assert [part.symbol for part in lab.import_data("job")] == ["ESH4"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK and so on", "is not a DBN file"),
        (header("mbp-1")[:50], "not a whole DBN file"),
        (header("status"), "holds the schema status"),
        (header("mbp-1") + bytes(quote(0)) + bytes(bar(NOON)) + bytes(quote(1)), "record 2: it is damaged"),
        (header("mbp-1") + bytes(quote(0))[:-1], "cut short"),
        (header("mbp-1") + bytes(quote(1)) + bytes(quote(0)), "record 2: time runs backwards"),
        (header("mbp-1") + bytes(quote(0))[:32] + b"\xff" * 48, "record 1: its time"),
    ],
    ids=range(7),
)
def test_a_bad_dbn_file_is_refused_with_its_cause(lab, content, cause):
    Path("a.dbn").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        lab.import_data("a.dbn")
