from datetime import date

import numpy as np
import pytest

from lobtui.data import catalog
from lobtui.data.simulate import Market, simulate_day, write_days
from lobtui.errors import InputError


def test_a_day_resembles_intc():
    messages, book = simulate_day(Market(levels=10))
    ask, size, bid = (book[:, k].to_numpy() for k in range(3))
    assert len(book) == pytest.approx(624_040, rel=0.05)
    assert np.mean(ask - bid == 100) == pytest.approx(0.77, abs=0.04)
    assert np.median(size) == pytest.approx(13_000, rel=0.1)
    assert np.count_nonzero(np.diff(ask + bid)) == pytest.approx(3217, rel=0.15)
    assert np.mean(np.diff((ask + bid)[messages["type"].to_numpy() == 4]) == 0) == pytest.approx(0.91, abs=0.03)


@pytest.mark.parametrize("edge", ["queue", "none", "planted"])
def test_each_message_explains_its_change_of_the_book(edge):
    messages, book = simulate_day(Market(edge, minutes=3, levels=3))
    levels = book.to_numpy().reshape(-1, 3, 2, 2)
    for (_, kind, _, size, price, side), before, after in zip(messages.rows()[1:], levels, levels[1:], strict=False):
        was, now = (dict(state[:, int(side > 0)].tolist()).get(price, 0) for state in (before, after))
        assert now - was == (size if kind == 1 else -size)


def test_the_seed_decides_the_day():
    first, again, other = (simulate_day(Market(minutes=1, seed=seed))[1] for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


def test_simulated_files_are_labelled_and_never_replace_real_ones(lab, day, tmp_path):
    assert lab.import_data(next(day.glob("*message*")))[0].simulated
    (tmp_path / "SIM_2024-01-02_34200000_34260000_message_10.csv").write_text("real")
    with pytest.raises(InputError, match="is not simulated"):
        write_days(tmp_path, Market(minutes=1), ["SIM"], date(2024, 1, 2), 1)


def test_the_sample_stands_in_until_something_is_imported(lab, day):
    assert lab.sql("SELECT DISTINCT symbol FROM book ORDER BY 1").to_series().to_list() == ["SIMA", "SIMB"]
    assert catalog.available(lab.workspace).simulated
    lab.import_data(day)
    assert lab.sql("SELECT DISTINCT symbol FROM book").item() == "SIM"
