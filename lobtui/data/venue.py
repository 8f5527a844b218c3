"""Stored times are UTC. This is what the venue's clocks showed."""

import polars as pl


def local_time(timezone: str) -> pl.Expr:
    return pl.col("ts").dt.replace_time_zone("UTC").dt.convert_time_zone(timezone)
