"""Scoring and trading rows as they arrive, with the features, models, strategies and simulator of the backtest."""
