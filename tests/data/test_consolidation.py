import numpy as np
import polars as pl

from lobtui.data.readers.consolidation import BestQuotes


def test_the_best_quote_equals_a_plain_loop_whatever_the_batches():
    random = np.random.default_rng(0)
    rows = []
    for _ in range(300):
        ask, bid = 100.0 + random.integers(1, 4), 100.0 - random.integers(1, 4)
        withdrawn = random.random() < 0.3
        rows.append((str(random.integers(3)), *((None, None) if withdrawn else (ask, 1.0)), bid, 2.0))
    standing, expected = {}, []
    for venue, *quote in rows:
        standing[venue] = quote
        asks = [own[0] for own in standing.values() if own[0]]
        bids = [own[2] for own in standing.values()]
        ask = min(asks, default=None)
        expected.append((venue, ask, asks.count(ask) or None, max(bids), 2 * bids.count(max(bids))))
    frame = pl.DataFrame(rows, ["venue", "ask_px_1", "ask_sz_1", "bid_px_1", "bid_sz_1"], orient="row")
    for size in (1, 7, 300):
        best = BestQuotes()
        assert pl.concat(map(best.across_venues, frame.iter_slices(size))).rows() == expected
