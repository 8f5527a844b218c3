"""The one pipeline: store, samples, features and labels, split, fit, predict, backtest, verdict."""
