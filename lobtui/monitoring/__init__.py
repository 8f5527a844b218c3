"""Watching a paper run: its speed, how it compares with its backtest, and a verdict that may be read at any time."""
