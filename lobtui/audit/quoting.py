"""The verdict's sentences on a strategy that sends its own orders."""

from lobtui.audit.evidence import Trading
from lobtui.results.backtest import NO_SIGNAL
from lobtui.results.quoting import Quoting
from lobtui.text import counted, percent


def whether_it_pays(trading: Trading, quoting: Quoting) -> str:
    final, profit = trading.final, quoting.profit
    finding = "does not pay" if final.total_return <= 0 else "pays" if quoting.pays else "does not clearly pay"
    subject = "Quoting" if trading.strategy == "quote" else "The strategy"
    chance = f" (p = {profit.p:.2g})" if profit and final.total_return > 0 else ""
    after = "net" if "net" in trading.ladder else "before fees"
    trips = counted(trading.round_trips, "round trip")
    return f"{subject} {finding}: it returns {percent(final.total_return)} {after}, over {trips}{chance}."


def whether_the_model_adds(quoting: Quoting) -> str:
    gain, plain = quoting.gain, f"the same strategy with no signal, `{NO_SIGNAL}`"
    plain += f", which returns {percent(quoting.no_signal_return)}"
    if gain is None:
        return f"The period is too short to tell whether the model adds to {plain}."
    figures = f"the gain is {percent(gain.value)} (95% interval {percent(gain.low)} to {percent(gain.high)})"
    if quoting.model_adds:
        return f"The model adds to {plain}: {figures}."
    if gain.low > 0:
        figures += ", but its own settings do about as well with the signal off"
    return f"The model {'takes from' if gain.high < 0 else 'does not clearly add to'} {plain}: {figures}."


def where_it_comes_from(trading: Trading) -> list[str]:
    final, parts = trading.final, trading.final.pnl_parts
    if not (parts and final.pnl is not None and final.trades):
        return []
    reasons = [
        f"Its profit of {final.pnl:+,.2f} is {parts.spread:+,.2f} of spread, {parts.adverse_selection:+,.2f} of "
        f"adverse selection within a second, {parts.inventory:+,.2f} of inventory, and {parts.fees:+,.2f} of fees."
    ]
    if final.rebates and final.pnl > 0:
        share = "All of the profit is" if final.rebates >= final.pnl else f"{final.rebates / final.pnl:.1%} of it is"
        reasons.append(
            f"{share} the rebate: without those {final.rebates:,.2f}, it makes {final.pnl - final.rebates:+,.2f}."
        )
    elif final.rebates:
        reasons.append(f"That is after rebates of {final.rebates:,.2f}.")
    return reasons
