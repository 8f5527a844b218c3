"""What each group of book features declares is true, and the newer ones match answers worked by hand."""

from datetime import date

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

from lobtui import api
from lobtui.data.simulate import Market, write_days
from lobtui.dataset import features, scaling
from lobtui.dataset.mirror import Mirror
from lobtui.dataset.sources.book.features import PREFIX, BookFeatures
from lobtui.study.groups import BOOK_GROUPS
from tests.helpers import sampled, study, write_pair


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """A simulated book with a snapshot's extras, and its part."""
    folder = tmp_path_factory.mktemp("book")
    write_days(folder / "day", Market(minutes=15, levels=5, seed=3), ["SIM"], date(2024, 1, 2), 1)
    lab = api.open(folder / "workspace")
    [part] = lab.import_data(folder / "day")
    traded = pl.when(pl.col("type").is_in([4, 5]))
    extras = {"last_price": traded.then("price").forward_fill(), "turnover": traded.then(pl.col("size") * 100.0)}
    gaps = (pl.col("^ask_px_[2-5]$") + 0.01 * (pl.col("seq") // 50 % 3)).round(4)  # which simulated books lack
    return lab.pool().scan(part).with_columns(gaps, **extras).collect(), part


def computed(group, rows, part):
    made = BookFeatures(study(f"features.groups={group}", "features.mirror=true"), part.levels, tied_rows=False)
    return made, made.compute(rows, part).select("seq", cs.starts_with(PREFIX))


@pytest.mark.parametrize("group", BOOK_GROUPS)
def test_the_declared_mirror_gives_the_features_of_the_mirrored_book(book, group):
    rows, part = book
    axis = round(2 * rows["mid"][100])
    swapped = rows.rename(
        lambda name: name.replace("bid", "_").replace("ask", "bid") if "ask" in name else name.replace("bid", "ask")
    )
    prices = cs.matches("_px_|^(mid|price|last_price)$")
    image = swapped.with_columns((-prices.as_expr() + axis).round(4), -pl.col("side"))
    (made, plain), (_, mirrored) = computed(group, rows, part), computed(group, image, part)
    mirror = Mirror.of(made.names, made.images(made.groups))
    values = plain.drop("seq").to_numpy()
    assert (np.nanstd(values, axis=0) > 0).mean() > 0.6
    # Basis points are of another mid, so they differ a little.
    np.testing.assert_allclose(mirror(values), mirrored.drop("seq").to_numpy(), rtol=0.03, atol=5e-3)


@pytest.mark.parametrize("group", BOOK_GROUPS)
def test_no_feature_reads_further_back_than_it_declares(book, group):
    rows, part = book
    (_, whole), (_, late) = computed(group, rows, part), computed(group, rows.slice(501), part)
    late = late.slice(features.traits_of(group).look_back)
    assert late.height > 50
    np.testing.assert_allclose(late.to_numpy(), whole.tail(late.height).to_numpy(), rtol=1e-5, atol=2e-6)


def test_trades_and_sums_over_time_match_their_definitions(lab, tmp_path):
    # seconds, type, price, the resting order's side, ask, bid
    rows = [
        (0.0, 1, 100, 1, 102, 100),
        (1.0, 4, 102, -1, 102, 100),
        (2.0, 4, 102, -1, 104, 100),
        (2.05, 1, 102, 1, 104, 102),
        (2.1, 5, 103, 1, 104, 102),
        (2.1, 4, 102, 1, 104, 100),
    ]
    messages = [(34200 + t, kind, 1, 4, price * 10_000, side) for t, kind, price, side, *_ in rows]
    folder = write_pair(tmp_path / "x", messages, [(ask * 10_000, 8, bid * 10_000, 8) for *_, ask, bid in rows])
    with sampled(lab, folder, "features.groups=trades,bursts,orders") as found:
        last = dict(zip(found.names, found.x[:][-1], strict=True))
    usual_spread = (2 + 4 + 4) / 3
    assert [last[f"trade_signs_{ms}ms"] for ms in (0, 1, 100, 10_000)] == [-2, -2, -1, 0]
    assert (last["trade_side"], last["trade_hidden"], last["trade_to_mid"], last["adds"]) == (-1, 0, 0, 1)
    assert [last[f"burst_move_{ms}ms"] for ms in (0, 100)] == pytest.approx(
        [-1 / usual_spread, 1 / usual_spread], abs=1e-5
    )


def test_scaling_and_mirroring_commute_and_signed_columns_are_not_centred():
    names = ["flow", "bid_size", "ask_size", "spread"]
    mirror = Mirror.of(names, features.images(names, ["flow"]))
    values = np.random.default_rng(0).lognormal([0, 1, 3, 0], 2, (999, 4)).astype(np.float32)
    scaler, _ = scaling.fit(values, np.arange(999), clip=0.01, asinh=True, mirror=mirror)
    np.testing.assert_allclose(scaler(mirror(values)), mirror(scaler(values)), atol=1e-5)
    assert scaler(values)[:, 0].min() > 0 and scaler(values)[:, 3].std() == pytest.approx(1, abs=1e-4)
    assert scaler.unit[3] == pytest.approx(np.median(values[:, 3]))


def test_the_mirror_is_off_until_every_column_of_the_user_is_declared(lab, day):
    own = [
        "features.mirror=true",
        "features.sql=SELECT symbol, date, seq, bid_sz_1 - ask_sz_1 AS lean, spread AS wide FROM book",
    ]
    with sampled(lab, day, *own, "features.signed=lean") as found:
        assert found.mirror(found.names) is None and "does to wide. Name" in found.remarks[0]
    with sampled(lab, day, *own, "features.signed=lean", "features.unsigned=w*") as found:
        assert found.mirror(found.names).signs.tolist() == [-1, -1, -1, 1] and not found.remarks
