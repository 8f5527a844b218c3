"""Fused LSTM layers. Each is a `Recurrence`, and is tested against the plain one in float64."""
