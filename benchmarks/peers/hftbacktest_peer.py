"""Orders against a recorded book with hftbacktest and its risk-averse queue model."""

import sys

import hftbacktest as hft
import numpy as np

given = dict(np.load(sys.argv[1]))
LATENCY_NS = int(given["latency_ns"])


def events():
    """Each row as its trade, and then the changes to the displayed levels."""
    found, shown = [], [{}, {}]
    for row, ts in enumerate(given["ts"].tolist()):
        if given["traded_side"][row]:
            aggressor = hft.SELL_EVENT if given["traded_side"][row] > 0 else hft.BUY_EVENT
            found.append((hft.TRADE_EVENT | aggressor, ts, given["traded_price"][row], given["traded_size"][row]))
        for side, flag in enumerate((hft.SELL_EVENT, hft.BUY_EVENT)):
            now = dict(zip(given["price"][side, :, row].tolist(), given["size"][side, :, row].tolist(), strict=True))
            changes = dict.fromkeys(shown[side].keys() - now.keys(), 0.0) | dict(now.items() - shown[side].items())
            found += [(hft.DEPTH_EVENT | flag, ts, price, size) for price, size in changes.items()]
            shown[side] = now
    both = hft.EXCH_EVENT | hft.LOCAL_EVENT
    return np.array([(flags | both, ts, ts, price, size, 0, 0, 0) for flags, ts, price, size in found], hft.event_dtype)


DATA = events()


def simulate(orders, life_ns=None):
    """Orders are (decision time, signed size, limit). Returns each one's fill price and time, or NaN and 0."""
    asset = hft.BacktestAsset().data([DATA]).linear_asset(1.0).constant_order_latency(LATENCY_NS, 1)
    asset = asset.risk_adverse_queue_model().no_partial_fill_exchange().trading_value_fee_model(0, 0)
    test = hft.HashMapMarketDepthBacktest([asset.tick_size(0.01).lot_size(1)])
    test.elapse(0)
    for number, (ts, size, limit) in enumerate(orders, 1):
        test.elapse(int(ts) - test.current_timestamp)
        submit = test.submit_buy_order if size > 0 else test.submit_sell_order
        submit(0, number, limit, abs(size), *((hft.GTX, hft.LIMIT) if life_ns else (hft.GTC, hft.MARKET)), False)
        if life_ns:
            test.elapse(life_ns)
            if test.orders(0).get(number).cancellable:
                test.cancel(0, number, False)
    test.elapse(10**9)
    done = [test.orders(0).get(number + 1) for number in range(len(orders))]
    filled = [order.status == hft.FILLED for order in done]
    prices = np.where(filled, [order.exec_price for order in done], np.nan)
    return prices, np.where(filled, [order.exch_timestamp for order in done], 0)


def listed(kind):
    return list(zip(*(given[f"{kind}_{column}"].tolist() for column in ("ts", "size", "limit")), strict=True))


np.savez(
    sys.argv[2], prices=simulate(listed("market"))[0], filled_ns=simulate(listed("resting"), int(given["life_ns"]))[1]
)
