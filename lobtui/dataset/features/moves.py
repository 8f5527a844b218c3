"""Features of the mid's past."""

from lobtui.dataset.features import BPS, MID, Columns, Context, traits

_SPANS = (1, 5, 20, 50, 100)


@traits(signed="*", look_back=1)
def last_move(book: Context) -> Columns:
    """The sign of the mid's change since the sample before."""
    return {"last_move": book.at(MID).diff().sign()}


@traits(signed="*", look_back=max(_SPANS))
def returns(book: Context) -> Columns:
    """The mid's return over the last 1 to 100 samples."""
    step = book.at(MID).log().diff() * BPS
    return {f"return_{span}": step.rolling_sum(span, min_samples=1) for span in _SPANS}


@traits(look_back=max(_SPANS))
def volatility(book: Context) -> Columns:
    """Realised volatility of the mid over the last 1 to 100 samples, from every book row."""
    variance = book.at(((MID.forward_fill().log().diff() * BPS) ** 2).fill_null(0).cum_sum())
    return {f"volatility_{span}": (variance - variance.shift(span).fill_null(0)).sqrt().log1p() for span in _SPANS}
