import numpy as np
import polars as pl
import pytest

from lobtui.dataset.sources.book import clocks
from lobtui.dataset.sources.book.features import BookFeatures
from lobtui.streaming import features, translation
from lobtui.streaming.rows import Layout
from lobtui.study.groups import BOOK_GROUPS
from tests.helpers import study


def assert_as_whole_day(book, clock, kinds, largest):
    made = BookFeatures(study(f"features.groups={','.join(BOOK_GROUPS)}", *clock), 3, False)
    ticks, times = clocks.ticks(book, made.study, (0, 2**62), False)
    expected = made.at_ticks(book, ticks, times).to_numpy()
    rows, reach = Layout(book.columns, (), 3).of_frame(book), max(map(features.look_back, made.groups))
    assert len(ticks) > 3 * reach
    each = {
        "compiled": lambda: features.Compiled(translation.translate(made, reach)),
        "recomputed": lambda: features.Recomputed(made, reach, "SIM"),
    }
    for kind, most in zip(kinds, largest, strict=True):
        random, own, found, start = np.random.default_rng(0), each[kind](), [], 0
        while start < len(rows):
            stop = start + int(most ** random.random())
            stop = rows.ts.searchsorted(rows.ts[min(stop, len(rows)) - 1], "right")
            due = (times > (rows.ts[start - 1] if start else 0)) & (times <= rows.ts[stop - 1])
            found += list(own.add(rows[start:stop], ticks[due] - start, times[due]))
            start = stop
        np.testing.assert_allclose(np.array(found)[1:], expected[1:], rtol=1e-6, atol=2e-6)


def with_snapshot_values(book):
    traded = pl.when(pl.col("type").is_in([4, 5]))
    last_price = traded.then("price").forward_fill().fill_null(0)
    return book.with_columns(last_price=last_price, turnover=traded.then(pl.col("price") * pl.col("size")))


@pytest.mark.parametrize("clock", [["samples.clock=executions"], ["samples.clock=time", "samples.interval_ms=700"]])
def test_every_group_gives_in_batches_what_polars_gives_on_the_whole_day(lab, day, clock):
    pool = lab.pool(day)
    book = with_snapshot_values(pool.scan(pool.parts[0]).head(18_000).collect())
    thin = pl.int_range(pl.len()) // 50 % 7 == 0
    book = book.with_columns(pl.when(~thin).then(pl.col("^bid_.._[345]$")).name.keep())
    kinds = ["compiled", "recomputed"] if clock == ["samples.clock=executions"] else ["compiled"]
    assert_as_whole_day(book, clock, kinds, [100, 20_000][: len(kinds)])
