"""Which symbols belong to one market, so that a study may pool them without being told to."""

from dataclasses import dataclass

from lobtui.data import facts
from lobtui.data.store import Pool
from lobtui.errors import InputError
from lobtui.study.data import Data
from lobtui.venues import profiles
from lobtui.workspace import Workspace


@dataclass(frozen=True)
class Market:
    """Symbols that share a clock, costs and rules, and are all real or all simulated. US exchanges are one market."""

    symbols: list[str]
    venue: str  # in a few words


def markets(workspace: Workspace, own: Pool) -> list[Market]:
    """Group the symbols that have prices. Series and FI-2010 have no venue, so they are in no market."""
    parts = [part for part in own.parts if part.kind in ("book", "bars") and part.instrument != "normalised"]
    venues = facts.venues_by_symbol(parts)
    terms = {
        name: profiles.named(name, workspace).model_dump_json(exclude={"name", "title"})
        for name in {venue.value for venue in venues.values()}
    }
    grouped: dict[tuple[str, str, bool], list[str]] = {}
    for symbol, part in sorted({part.symbol: part for part in parts}.items()):
        # The zone tells apart two markets whose venue was guessed to be the same.
        zone = part.timezone if facts.is_intraday(part) else ""
        grouped.setdefault((terms[venues[symbol].value], zone, part.simulated), []).append(symbol)
    found = []
    for (_, zone, simulated), symbols in grouped.items():
        names = {venues[symbol].value for symbol in symbols}
        guessed = any(venues[symbol].source == "guess" for symbol in symbols)
        notes = [zone, "a guess" if guessed else "", "simulated" if simulated and "simulated" not in names else ""]
        found.append(Market(symbols, ", ".join(filter(None, [facts.some(names, "/"), *notes]))))
    return found


def require_one(workspace: Workspace, own: Pool, data: Data) -> None:
    """Refuse to pool several markets, unless the study names the symbols."""
    if not data.symbols and len(found := markets(workspace, own)) > 1:
        lines = [f"{facts.some(market.symbols)}: {market.venue}" for market in found]
        example = ",".join(found[0].symbols[:3])
        raise InputError(
            "\n  ".join(["The data holds different markets, which are not pooled unless you name them:", *lines])
            + f"\nChoose with data.symbols, such as --set data.symbols={example}"
        )
