"""The symbols that a study could sample, as a list to choose from."""

import json
from dataclasses import dataclass
from typing import Self

from lobtui.data.store import Part, Pool
from lobtui.dataset import markets, selection
from lobtui.errors import InputError
from lobtui.study.data import Data
from lobtui.workspace import Workspace


@dataclass(frozen=True)
class SymbolChoice:
    rows: dict[str, list[str]]  # each symbol's dates and venue
    ticked: list[str]  # at first: those that the study names, or else one market's
    implied: list[str]  # those that a study samples if it names none. Empty where it must name some

    @classmethod
    def of(cls, workspace: Workspace, pool: Pool, data: Data) -> Self:
        named = selection.sampled(pool, data).parts if data.symbols else []
        try:
            usual = selection.sampled(pool, data.model_copy(update={"symbols": []})).parts
        except InputError:
            if not named:
                raise
            usual = []
        by_symbol = _by_symbol(usual) | _by_symbol(named)
        found = markets.markets(workspace, Pool(pool.store, [part for own in by_symbol.values() for part in own]))
        venues = {symbol: market.venue for market in found for symbol in market.symbols}
        rows = {
            symbol: [selection.describe_dates(by_symbol[symbol], data), venues.get(symbol, "")]
            for symbol in dict.fromkeys([*venues, *sorted(by_symbol)])
        }
        implied = list(_by_symbol(usual)) if len(found) < 2 else []
        return cls(rows, list(_by_symbol(named)) or implied or found[0].symbols, implied)

    def setting(self, ticked: list[str]) -> str:
        if not ticked:
            raise InputError("Tick at least one symbol, with Space.")
        return f"data.symbols={'' if set(ticked) == set(self.implied) else json.dumps(ticked, ensure_ascii=False)}"


def _by_symbol(parts: list[Part]) -> dict[str, list[Part]]:
    found: dict[str, list[Part]] = {}
    for part in parts:
        found.setdefault(part.symbol, []).append(part)
    return found
