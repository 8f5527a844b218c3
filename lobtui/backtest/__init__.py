"""Positions from predictions, priced under ever more real terms."""
