"""Orders against a recorded book with hftbacktest: crossing orders, or a quoter under its level-2 or level-3 queue."""

import sys
import time

import hftbacktest as hft
import numba
import numpy as np

given = dict(np.load(sys.argv[1]))
LATENCY_NS, EXECUTION = int(given["latency_ns"]), 4
BOTH = hft.EXCH_EVENT | hft.LOCAL_EVENT


def level_events():
    """Each row as its visible execution, and then the changes to the displayed levels."""
    found, shown = [], [{}, {}]
    for row, ts in enumerate(given["ts"].tolist()):
        if given["event_kind"][row] == EXECUTION:
            aggressor = hft.SELL_EVENT if given["event_side"][row] > 0 else hft.BUY_EVENT
            found.append((hft.TRADE_EVENT | aggressor, ts, given["event_price"][row], given["event_size"][row]))
        for side, flag in enumerate((hft.SELL_EVENT, hft.BUY_EVENT)):
            now = dict(zip(given["price"][side, :, row].tolist(), given["size"][side, :, row].tolist(), strict=True))
            changes = dict.fromkeys(shown[side].keys() - now.keys(), 0.0) | dict(now.items() - shown[side].items())
            found += [(hft.DEPTH_EVENT | flag, ts, price, size) for price, size in changes.items()]
            shown[side] = now
    return np.array([(flags | BOTH, ts, ts, price, size, 0, 0, 0) for flags, ts, price, size in found], hft.event_dtype)


def order_events():
    """Databento's own records, and not the book that lobtui made of them."""
    actions = {"A": hft.ADD_ORDER_EVENT, "C": hft.CANCEL_ORDER_EVENT, "M": hft.MODIFY_ORDER_EVENT}
    actions |= {"R": hft.DEPTH_CLEAR_EVENT, "T": hft.TRADE_EVENT, "F": hft.FILL_EVENT}
    sides = {"B": hft.BUY_EVENT, "A": hft.SELL_EVENT, "N": 0}
    records = zip(
        *(given[name].tolist() for name in ("action", "side", "ts", "price", "size", "order_id")), strict=True
    )
    found = [(actions[action] | sides[side] | BOTH, ts, ts, *rest, 0, 0) for action, side, ts, *rest in records]
    return np.array(found, hft.event_dtype)


BY_ORDER = "action" in given
DATA = order_events() if BY_ORDER else level_events()


def backtest():
    asset = hft.BacktestAsset().data([DATA]).linear_asset(1.0).constant_order_latency(LATENCY_NS, LATENCY_NS)
    asset = asset.l3_fifo_queue_model() if BY_ORDER else asset.risk_adverse_queue_model()
    asset = asset.no_partial_fill_exchange().trading_value_fee_model(0, 0).tick_size(float(given["tick"])).lot_size(1)
    test = hft.HashMapMarketDepthBacktest([asset])
    test.elapse(0)
    return test


def cross():
    """Each order's fill price, or NaN."""
    test, orders = backtest(), zip(*(given[name].tolist() for name in ("sent_ns", "quantity", "limit")), strict=True)
    for number, (ts, size, limit) in enumerate(orders, 1):
        test.elapse(ts - test.current_timestamp)
        submit = test.submit_buy_order if size > 0 else test.submit_sell_order
        submit(0, number, limit, abs(size), hft.GTC, hft.MARKET, False)
    test.elapse(10**9)
    done = [test.orders(0).get(number + 1) for number in range(len(given["sent_ns"]))]
    return {"prices": [order.exec_price if order.status == hft.FILLED else np.nan for order in done]}


@numba.njit
def quote_at_the_touch(test, times, sent):
    """Keep one unit at each best quote. `sent` gets each order's time, side, and time of its fill or 0."""
    count, quoted = 0, np.zeros(2, np.bool_)
    for ts in times:
        test.elapse(ts - test.current_timestamp)
        depth, orders, ended = test.depth(0), test.orders(0).values(), False
        quoted[:] = False
        while orders.has_next():
            order = orders.get()
            if order.status == hft.FILLED:
                sent[order.order_id, 2] = order.exch_timestamp
            if not order.cancellable:
                ended = True
            elif order.price_tick == (depth.best_bid_tick if order.side == hft.BUY else depth.best_ask_tick):
                quoted[int(order.side == hft.BUY)] = True
            else:
                test.cancel(0, order.order_id, False)
        if ended:
            test.clear_inactive_orders(0)
        if not quoted[1]:
            test.submit_buy_order(0, count, depth.best_bid, 1, hft.GTX, hft.LIMIT, False)
            sent[count, 0], sent[count, 1], count = ts, 1, count + 1
        if not quoted[0]:
            test.submit_sell_order(0, count, depth.best_ask, 1, hft.GTX, hft.LIMIT, False)
            sent[count, 0], sent[count, 1], count = ts, -1, count + 1
    return count


def quote():
    seconds = []
    for _ in range(6):  # the first compiles
        test, sent = backtest(), np.zeros((2 * len(given["times"]), 3), np.int64)
        started = time.process_time()
        count = quote_at_the_touch(test, given["times"], sent)
        seconds.append(time.process_time() - started)
    return {"sent": sent[:count], "seconds": np.median(seconds[1:])}


np.savez(sys.argv[2], **{"cross": cross, "quote": quote}[str(given["job"])]())
