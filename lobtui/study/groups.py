"""The bundled feature groups. Each is a function of its name, in this module of `lobtui.dataset.features`."""

BOOK_GROUPS = {
    "imbalance": "depth",
    "last_move": "moves",
    "spreads": "prices",
    "steps": "prices",
    "microprice": "prices",
    "sizes": "depth",
    "size_ratios": "depth",
    "depth": "depth",
    "value": "depth",
    "returns": "moves",
    "volatility": "moves",
    "trade_flow": "flow",
    "order_flow": "flow",
    "ofi": "flow",
    "raw_book": "prices",
    "quotes": "state",
    "queues": "state",
    "path": "recent",
    "flows": "recent",
    "bursts": "recent",
    "trades": "recent",
    "orders": "recent",
    "last_price": "recent",
    "turnover": "recent",
}
# What a book must hold besides prices, for the groups that need more.
NEEDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(
        ["imbalance", "microprice", "sizes", "size_ratios", "depth", "value", "order_flow", "ofi"], ("sizes",)
    ),
    **dict.fromkeys(("queues", "flows", "bursts"), ("sizes",)),
    **dict.fromkeys(("trade_flow", "trades"), ("trades",)),
    "orders": ("orders",),
    "last_price": ("last_price",),
    "turnover": ("turnover", "last_price", "sizes"),
}
AUTO = "auto"  # among groups, it stands for those of the following that the data can give
AUTO_GROUPS = ("quotes", "queues", "path", "flows", "bursts", "trades", "last_price", "turnover")

BAR_GROUPS = {
    name: f"bars.{module}"
    for module, names in {
        "closes": "last_move level change last_return cross_return momentum returns lags means mean_spreads volatility",
        "candles": "high_returns low_returns highs lows channel ranges candle bodies wicks",
        "volume": "volume_changes volume_means volume_sums volume_deviation",
        "calendar": "calendar",
        "indicators": "averages trend macd oscillators money_flow",
        "formulaic": "alphas",
        "forecasts": "forecast",
    }.items()
    for name in names.split()
}
ACROSS_SYMBOLS = frozenset({"cross_return", "alphas"})  # the groups that may compare symbols with each other
MANY_FEATURES = 100
