"""The verdict's sentences on a strategy that sends its own orders."""

from lobtui.audit.evidence import Trading
from lobtui.results.backtest import NO_SIGNAL
from lobtui.results.quoting import MIN_FILLS, AtTouch, Quoting
from lobtui.text import counted, percent

NO_TRADES = (
    "The data has no trades, so a resting order fills only when the opposite quote reaches it. Those are the worst "
    "fills, so resting looks worse than it is."
)


def hardly_trades(trading: Trading) -> bool:
    return trading.quoting is not None and trading.final.trades < MIN_FILLS


def whether_it_pays(trading: Trading, quoting: Quoting) -> str:
    final, profit = trading.final, quoting.profit
    subject = "quoting" if trading.strategy == "quote" else "the strategy"
    returned = f"{percent(final.total_return)} {'net' if 'net' in trading.ladder else 'before fees'}"
    fills = f"{counted(final.trades, 'fill')} from {counted(final.orders.sent if final.orders else 0, 'order')}"
    if hardly_trades(trading):
        return (
            f"Nothing shows that {subject} pays: it has only {fills}, so its return of {returned} is chance. No "
            "busier setting that was tried did better on validation rows."
        )
    finding = "does not pay" if final.total_return <= 0 else "pays" if quoting.pays else "does not clearly pay"
    if quoting.pays and final.pnl and (final.rebates or 0) >= final.pnl:
        finding = "pays only by its rebates"
    interval = f" (95% interval {percent(profit.low)} to {percent(profit.high)})" if profit else ""
    return f"{subject.capitalize()} {finding}: it returns {returned}{interval}, with {fills}."


def whether_the_model_adds(trading: Trading, quoting: Quoting) -> str:
    gain, plain = quoting.gain, f"the same strategy with no signal, `{NO_SIGNAL}`"
    plain += f", which returns {percent(quoting.no_signal_return)}"
    if hardly_trades(trading):
        return f"It takes {MIN_FILLS} fills to tell whether the model adds to {plain}."
    if gain is None:
        return f"The period is too short to tell whether the model adds to {plain}."
    if gain.low == gain.high == 0:
        return f"The model's score never changes a fill, so it adds nothing to {plain}."
    figures = f"the gain is {percent(gain.value)} (95% interval {percent(gain.low)} to {percent(gain.high)})"
    if quoting.model_adds:
        loses = "" if trading.final.total_return > 0 else " That is only a smaller loss."
        return f"The model adds to {plain}: {figures}.{loses}"
    if gain.low > 0:
        figures += ", but its scores do about as well when they are shifted to the wrong times"
    return f"The model {'takes from' if gain.high < 0 else 'does not clearly add to'} {plain}: {figures}."


def at_the_touch(touch: AtTouch | None) -> list[str]:
    if touch is None or (gain := touch.markout_gain_bps) is None:
        return []
    own, plain = touch.model, touch.no_signal
    finding = "picks better" if gain.low > 0 else "picks worse" if gain.high < 0 else "does not clearly pick better"
    return [
        f"At the best quotes, the model {finding} fills: a second later they are worth {own.markout_bps:+.2f} bp, "
        f"against {plain.markout_bps:+.2f} with no signal (95% interval of the gain {gain.low:+.2f} to "
        f"{gain.high:+.2f}). That untuned quoter returns {percent(own.total_return)} from {own.fills:,} fills, and "
        f"{percent(plain.total_return)} from {plain.fills:,} with no signal."
    ]


def where_it_comes_from(trading: Trading) -> list[str]:
    final, parts = trading.final, trading.final.pnl_parts
    if not (parts and final.pnl is not None and final.trades):
        return []
    reasons = [
        f"Its result of {final.pnl:+,.2f} is {parts.spread:+,.2f} of spread, {parts.adverse_selection:+,.2f} of "
        f"adverse selection within a second, {parts.inventory:+,.2f} of inventory, and {parts.fees:+,.2f} of fees."
    ]
    if trading.strategy == "quote" and parts.inventory > final.pnl / 2 > 0:
        reasons[0] += " So most of it is the price's drift while it held a position, and not the quoting."
    if final.rebates and final.pnl > 0:
        share = "All of the profit is" if final.rebates >= final.pnl else f"{final.rebates / final.pnl:.1%} of it is"
        reasons.append(
            f"{share} the rebate: without those {final.rebates:,.2f}, it makes {final.pnl - final.rebates:+,.2f}."
        )
    elif final.rebates:
        reasons.append(f"That is after rebates of {final.rebates:,.2f}.")
    return reasons
