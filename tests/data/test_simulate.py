from datetime import date

import numpy as np
import pytest

from lobtui.data import catalog
from lobtui.data.simulate import Market, simulate_day, write_days
from lobtui.errors import InputError


def test_a_day_resembles_intc():
    messages, book = simulate_day(Market(levels=10))
    ask, size, bid = (book[:, k].to_numpy() for k in range(3))
    assert len(book) == pytest.approx(624_040, rel=0.12)
    assert np.mean(ask - bid == 100) == pytest.approx(0.77, abs=0.04)
    assert np.median(size) == pytest.approx(13_000, rel=0.1)
    assert np.count_nonzero(np.diff(ask + bid)) == pytest.approx(3217, rel=0.15)
    unmoved = np.mean(np.diff((ask + bid)[messages["type"].to_numpy() == 4]) == 0)
    assert 0.9 < unmoved < 0.97  # from one execution to the next. INTC has 0.91


@pytest.mark.parametrize("edge", ["queue", "none", "planted"])
def test_the_messages_rebuild_the_book_order_by_order(edge):
    messages, book = simulate_day(Market(edge, minutes=3, levels=3))
    shown = [
        {(2 * side - 1, px): size for level in row for side, (px, size) in enumerate(level)}
        for row in book.to_numpy().reshape(-1, 3, 2, 2).tolist()
    ]
    # Each queue has its orders in time priority. What was there when it came into view stands first, under None.
    queues, used, followed = {key: {None: size} for key, size in shown[0].items()}, set(), 0
    for (_, kind, order, size, price, side), after in zip(messages.rows()[1:], shown[1:], strict=True):
        queue = queues.setdefault((side, price), {})
        if kind == 1:
            assert order not in used
            queue[order] = size
        else:
            named = order if order in queue else None
            assert kind != 4 or named == next(iter(queue))
            queue[named] -= size
            assert queue[named] >= 0 and (named is None or kind == 4 or (kind == 3) == (queue[named] == 0))
            followed += named is not None
            if not queue[named]:
                del queue[named]
        used.add(order)
        queues = {key: queues.get(key, {None: size}) for key, size in after.items()}
        assert {key: sum(queue.values()) for key, queue in queues.items()} == after
    assert followed > 0.5 * (messages["type"] != 1).sum()


def test_order_ids_leave_a_seeds_prices_as_they_were_in_0_2_0():
    messages, book = simulate_day(Market(minutes=2, levels=2, seed=3))
    settled = book.filter(messages["time"].is_last_distinct())
    assert (settled.height, settled.to_numpy().sum()) == (2_050, 2_335_027_700)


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
