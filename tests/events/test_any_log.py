"""Properties of the log, over events of every kind."""

import json
from dataclasses import fields
from typing import Any

from hypothesis import given, settings
from hypothesis import strategies as st

from lobtui.events import log
from lobtui.events import types as events
from lobtui.events.fold import fold
from lobtui.sessions import timeline, views
from lobtui.sessions.folders import Session

TEXT = st.text(max_size=4) | st.sampled_from(["m", "a\nb\r\u2028", "x" * 9000])
LEAVES = st.none() | st.booleans() | st.integers(-5, 50) | st.floats(allow_nan=False) | TEXT
JSON = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2))


def of_type(kind):
    origin, inner = getattr(kind, "__origin__", None), [of_type(each) for each in getattr(kind, "__args__", ())]
    if inner:
        return (
            st.lists(*inner, max_size=2)
            if origin is list
            else st.dictionaries(*inner, max_size=2)
            if origin
            else st.one_of(inner)
        )
    known = {Any: JSON, str: TEXT, int: st.integers(0, 50), float: st.floats(allow_nan=False), bool: st.booleans()}
    return known.get(kind, st.none())


EVENTS = st.lists(
    st.one_of([st.builds(kind, **{f.name: of_type(f.type) for f in fields(kind)}) for kind in events.KINDS.values()]),
    max_size=8,
)


def logged(factory, story):
    run = Session(factory.mktemp("session")).new_run()
    for event in [events.Queued("s"), events.Fitting("m", "plain", 1, 9), *story]:
        run.log(event)
    return run


@given(EVENTS, st.lists(st.floats(0, 1), max_size=4))
def test_what_is_logged_is_read_back_in_pieces_of_any_size(tmp_path_factory, story, cuts):
    run = logged(tmp_path_factory, story)
    whole, tail, read = run.events.read_bytes(), log.Tail(run.events), []
    for share in [*sorted(cuts), 1]:
        run.events.write_bytes(whole[: int(share * len(whole))])
        read += tail.read()
    assert [entry.event for entry in read[2:]] == story
    assert run.glance().status == run.state().status


@settings(max_examples=100)
@given(EVENTS, st.data())
def test_a_damaged_line_loses_only_itself(tmp_path_factory, story, data):
    run = logged(tmp_path_factory, story)
    lines, before = run.events.read_bytes().split(b"\n")[:-1], log.read(run.events)
    at = data.draw(st.integers(0, len(lines) - 1))
    stored = json.loads(lines[at])
    wrong = st.builds(
        lambda key, value: json.dumps(stored | {key: value}).encode(),
        st.sampled_from(sorted(stored.keys() - {"v"})),
        JSON,
    )
    lines[at] = data.draw(wrong | st.binary(max_size=9) | st.sampled_from([b"[" * 9999, b'{"v":"x"}', b"\0" * 99]))
    run.events.write_bytes(b"\n".join([*lines, b""]))
    after = log.read(run.events)
    assert after[:at] == before[:at] and after[len(after) - len(before[at + 1 :]) :] == before[at + 1 :]
    fold(after).leaderboard()
    views.listing(run, run.glance())
    player = timeline.Player(run.session)
    player.seek(player.length_s)
    assert run.glance().status == run.state().status
