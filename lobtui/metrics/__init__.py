"""Scores as plain functions on arrays."""
