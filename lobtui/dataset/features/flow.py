"""Features of what arrived since the sample before. Order flow follows Kolm, Turiel and Westray 2021."""

import polars as pl

from lobtui.data.columns import EXECUTIONS
from lobtui.dataset.features import Columns, Context, traits

_BEYOND = 1e300  # every price. It is finite, since a stream reads expressions as JSON


def _flow(side: str, level: int) -> pl.Expr:
    """Size that joined one side's level in each row. An empty level lies beyond every price."""
    price = pl.col(f"{side}_px_{level}")
    keenness = (price if side == "bid" else -price).fill_null(-_BEYOND)
    size = pl.col(f"{side}_sz_{level}").fill_null(0)
    return size * (keenness >= keenness.shift()) - size.shift() * (keenness <= keenness.shift())


def net_flow(level: int) -> pl.Expr:
    return _flow("bid", level) - _flow("ask", level)


@traits(look_back=1)
def order_flow(book: Context) -> Columns:
    """Bid and ask flow at every level."""
    return {f"{side}_flow_{j}": book.since(_flow(side, j)) for j in book.top() for side in ("bid", "ask")}


@traits(signed="*", look_back=1)
def ofi(book: Context) -> Columns:
    """Order flow imbalance, bid flow less ask flow, at every level."""
    return {f"ofi_{j}": book.since(net_flow(j)) for j in book.top()}


@traits(signed="*", look_back=100)
def trade_flow(book: Context) -> Columns:
    """Size bought less size sold by aggressors over the last 1 to 100 samples, on a signed log scale."""
    signed = book.since(-pl.col("side") * pl.col("size") * pl.col("type").is_in(EXECUTIONS))
    sums = {span: signed.rolling_sum(span, min_samples=1) for span in (1, 5, 20, 50, 100)}
    return {f"trade_flow_{span}": total.sign() * total.abs().log1p() for span, total in sums.items()}
