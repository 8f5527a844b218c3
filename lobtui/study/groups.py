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
}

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
MANY_FEATURES = 50
