"""Made-up MBO records in the manner of CME's, and the plain ways to rebuild a book that the import is held to."""

import datetime
import random
from collections import Counter, namedtuple
from pathlib import Path
from types import SimpleNamespace

import databento_dbn as dbn
import polars as pl

Record = namedtuple("Record", "ts_recv action side price size order_id flags")
LAST, SNAPSHOT = 128, 32
NOON = 1_710_259_200 * 10**9  # 2024-03-12, 11:00 in Chicago
SIGNS = {"B": 1, "A": -1}


def apply(orders, record):
    """The vendor's rules: trades and fills change nothing. `orders` are in the order of their queues."""
    _, action, side, price, size, order_id, _ = record
    old = orders.get(order_id)
    if action == "R":
        orders.clear()
    elif action == "C" and old:
        orders[order_id] = (*old[:2], old[2] - size)
        if old[2] == size:
            del orders[order_id]
    elif action in "AM":
        if old and (old[1] != price or old[2] < size):
            del orders[order_id]
        orders[order_id] = SIGNS[side], price, size


def best_levels(orders, levels):
    sizes = {1: Counter(), -1: Counter()}
    for side, price, size in orders.values():
        sizes[side][price] += size
    sides = [sorted(sizes[side].items(), reverse=side > 0) + [(None, None)] * levels for side in (-1, 1)]
    return tuple(value for k in range(levels) for side in sides for value in side[k])


def made_up(seed, events, start_ns=NOON, step_ns=10**9):
    """Adds, cancels, modifies, clears and sweeps, with hidden size, icebergs, and orders that move to trade."""
    chance, orders, records = random.Random(seed), {}, []
    for number in range(1, events + 1):
        side, draw, event = chance.choice("AB"), chance.random(), []
        price, size = 100 - SIGNS[side] * chance.randint(1, 6) / 4, chance.randint(1, 9)
        own = [order_id for order_id, order in orders.items() if order[0] == SIGNS[side]]
        chosen = chance.choice(own) if own else None
        if draw < 0.003:
            event = [("R", "N", None, 0, 0)]
        elif draw < 0.45 or not own:
            event = [("A", side, price, size, number)]
        elif draw < 0.65:
            event = [("C", side, orders[chosen][1], min(size, orders[chosen][2]), chosen)]
        elif draw < 0.85:
            event = [("M", side, chance.choice([price, orders[chosen][1]]), size, chosen)]
        else:
            event = _sweep(chance, orders, side, own)
        ts = start_ns + number * step_ns
        for k, fields in enumerate(event, 1):
            ts += chance.random() < 0.3  # an event may span packets
            records.append(Record(ts, *fields, LAST * (k == len(event))))
            apply(orders, records[-1])
    return records


def _sweep(chance, orders, side, own):
    other, matches, updates = "A" if side == "B" else "B", [], []
    mover = next((key for key in orders if key not in own), None) if chance.random() < 0.2 else None
    for order_id in sorted(own, key=lambda key: -orders[key][1] * SIGNS[side])[: chance.randint(1, 3)]:
        _, price, shown = orders[order_id]
        filled = chance.randint(1, shown + 2)
        matches.append(("T", other, price, filled + chance.choice([0, 0, 3]), 0))
        matches += [("F", other, price, filled, mover)] * bool(mover) + [("F", side, price, filled, order_id)]
        if filled < shown:
            updates.append((*chance.choice([("M", side, price, shown - filled), ("C", side, price, filled)]), order_id))
        else:
            updates += chance.choice([[("C", side, price, shown, order_id)], [("M", side, price, 4, order_id)], []])
    return matches + updates + ([("C", other, *orders[mover][1:], mover)] if mover else [])


def write_csv(name, records, symbol="ESH4", publisher=1):
    rows = pl.DataFrame(list(records), list(Record._fields), orient="row", infer_schema_length=None)
    rows.with_columns(ts_event="ts_recv", publisher_id=publisher, instrument_id=7, symbol=pl.lit(symbol)).write_csv(
        name
    )
    return name


def header(schema, symbol="ESH4"):
    span = SimpleNamespace(start_date=datetime.date(2024, 1, 1), end_date=datetime.date(2025, 1, 1), symbol="7")
    mapping = SimpleNamespace(raw_symbol=symbol, intervals=[span])
    kinds = {"stype_in": dbn.SType.RAW_SYMBOL, "stype_out": dbn.SType.INSTRUMENT_ID}
    return dbn.Metadata(dataset="GLBX.MDP3", start=0, schema=dbn.Schema(schema), mappings=[mapping], **kinds).encode()


def write_dbn(name, records):
    with Path(name).open("wb") as file:
        file.write(header("mbo"))
        for ts, action, side, price, size, order_id, flags in records:
            units = dbn.UNDEF_PRICE if price is None else round(price * 1e9)
            record = dbn.MBOMsg(1, 7, ts, order_id, units, size, dbn.Action(action), dbn.Side(side), ts, flags=flags)
            file.write(bytes(record))
    return name
