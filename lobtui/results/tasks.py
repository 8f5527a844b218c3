"""What the short tasks answer with."""

from pathlib import Path

from lobtui.results.base import JsonModel


class FetchedSymbol(JsonModel):
    symbol: str
    new_rows: int
    notes: list[str]
    error: str | None
    bad_input: bool  # whether the error lies in what was asked for
    last_date: str | None


class FetchReport(JsonModel):
    symbols: list[FetchedSymbol]


class ExportedModel(JsonModel):
    model: str
    files: list[Path]  # the graph, its description, and unless every stored score is sealed, its example
