"""Proximal policy optimisation: an agent that learns positions from the backtest's own rewards."""
