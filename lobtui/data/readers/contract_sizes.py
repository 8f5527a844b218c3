"""Sizes that a crypto exchange counts in dollars or in contracts, turned into coins."""

import re

import polars as pl

from lobtui.data.options import ImportOptions
from lobtui.data.readers import rows
from lobtui.data.table import Table
from lobtui.errors import InputError

# By patterns of "EXCHANGE SYMBOL", in Tardis's names, of which the first that fits holds.
_DOLLARS_IN_A_CONTRACT = {
    r"deribit (BTC|ETH)-(PERPETUAL|\d+[A-Z]{3}\d\d)": 1,
    r"bitmex XBT(USD|[FGHJKMNQUVXZ]\d\d)": 1,
    r"bybit \w+USD([FGHJKMNQUVXZ]\d\d)?": 1,
    r"cryptofacilities [FP]I_\w+": 1,
    r"binance-delivery BTCUSD_\w+|okex-(swap|futures) BTC-USD-\w+|huobi-dm-swap BTC-USD": 100,
    r"binance-delivery \w+|okex-(swap|futures) \w+-USD-\w+|huobi-dm-swap \w+-USD": 10,
}
_COINS_IN_A_CONTRACT = {r"okex-(swap|futures) BTC-USDT-\w+": 0.01, r"okex-(swap|futures) ETH-USDT-\w+": 0.1}
_OTHER_CONTRACTS = r"(bitmex|okex-\w+|huobi-dm[\w-]*|gate-io-futures|kucoin-futures|delta) .*|deribit \w+-FS-.*"


def in_coins(table: Table, batch: pl.DataFrame, options: ImportOptions) -> pl.DataFrame:
    """Convert the sizes of rows that have a `venue` and its own `symbol`. Futures stay in contracts."""
    if options.instrument == "futures":
        return batch
    for venue, symbol in batch.select("venue", "symbol").unique().rows():
        name, own = f"{venue} {symbol}", (pl.col("venue") == venue) & (pl.col("symbol") == symbol)
        dollars, coins = _size(_DOLLARS_IN_A_CONTRACT, name), _size(_COINS_IN_A_CONTRACT, name)
        if dollars or coins:
            table.file.notes.units.add(f"sizes from contracts of {f'${dollars}' if dollars else coins} into coins")
            batch = batch.with_columns(
                pl.when(own & (pl.col(price) > 0))
                .then(pl.col(size) * (dollars / pl.col(price) if dollars else coins))
                .otherwise(size)
                .alias(size)
                for price, size in rows.pairs(batch) or [("price", "size")]
            )
        elif re.fullmatch(_OTHER_CONTRACTS, name):
            raise InputError(
                f"{table.file} counts {symbol} in {venue}'s contracts, and does not say how large one is. Import it "
                "with --instrument futures, which keeps sizes in contracts, and set backtest.multiplier to trade them."
            )
    return batch


def _size(sizes: dict[str, int] | dict[str, float], name: str) -> float:
    return next((size for pattern, size in sizes.items() if re.fullmatch(pattern, name)), 0)
