"""The terms that a backtest trades under: the venue's, with what the study states in their place."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lobtui.errors import InputError
from lobtui.study.backtest import Backtest
from lobtui.venues.profile import Fees, Tax, Venue


@dataclass(frozen=True)
class Terms:
    instrument: str
    multiplier: float
    lot: float
    fees: Fees | None  # None if they are unknown
    taxes: list[Tax]
    shorts: bool
    same_day_resale: bool
    price_limit: float | None
    timezone: str = field(compare=False)


def resolve(settings: Backtest, venue: Venue, symbol: str = "", bars: bool = False) -> Terms:
    futures, contract = venue.instrument == "futures", venue.contract(symbol)
    multiplier = settings.multiplier or (contract and contract.multiplier)
    # Adjusted bars do not say what a share cost, so single shares are not counted.
    fractional = bars and venue.instrument == "shares" and venue.lot <= 1
    return Terms(
        instrument=venue.instrument,
        multiplier=float(multiplier or 1) if futures else 1.0,
        lot=0.0 if fractional else venue.lot,
        fees=_fees(settings, venue, symbol, bars) if multiplier or not futures else None,
        taxes=venue.taxes,
        shorts=venue.shorts,
        same_day_resale=venue.same_day_resale,
        price_limit=venue.price_limit,
        timezone=venue.timezone,
    )


def shared(settings: Backtest, venues: Mapping[str, Venue], bars: bool) -> Terms:
    """The terms of all the symbols, which must be the same."""
    (first, terms), *others = ((symbol, resolve(settings, venue, symbol, bars)) for symbol, venue in venues.items())
    for symbol, own in others:
        if own != terms:
            raise InputError(
                f"One backtest cannot mix {first} on {venues[first].name} and {symbol} on {venues[symbol].name}, "
                "whose costs or rules differ. Choose data.symbols, or set backtest.enabled=false."
            )
    return terms


def _fees(settings: Backtest, venue: Venue, symbol: str, bars: bool) -> Fees | None:
    usual = venue.fees or Fees()
    if venue.instrument == "futures":
        contract = venue.contract(symbol)
        fee = _first(settings.fee_per_contract, contract.fee if contract else None)
        known, per_unit = fee is not None, (fee, fee)
    else:
        known = venue.fees is not None or (settings.fee_bps, settings.fee_per_share) != (None, None)
        per_unit = (settings.fee_per_share, settings.maker_fee_per_share)
    if bars and venue.instrument == "shares":
        bps = _first(usual.bars_bps, usual.taker_bps)
        usual, per_unit = usual.model_copy(update={"taker_bps": bps, "maker_bps": bps}), (0.0, 0.0)
    stated = {
        "taker_bps": settings.fee_bps,
        "maker_bps": _first(settings.maker_fee_bps, settings.fee_bps),
        "taker_per_unit": per_unit[0],
        "maker_per_unit": per_unit[1],
        "borrow_bps": settings.borrow_bps,
    }
    return usual.model_copy(update={key: own for key, own in stated.items() if own is not None}) if known else None


def _first(*values: float | None) -> float | None:
    return next((value for value in values if value is not None), None)
