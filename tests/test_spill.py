import mmap
import resource

import numpy as np
import pytest

from lobtui import spill


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(spill, "PIECE_ROWS", 7)
    monkeypatch.setattr(spill, "LEAST_BYTES", 100)
    monkeypatch.setattr(spill, "_RELEASE_S", -1)


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(getattr(array, "obj", array), mmap.mmap)


def test_only_large_arrays_go_to_disk_and_they_leave_no_file(tmp_path):
    assert not is_mapped(spill.full(50, 1, np.int64))
    with spill.into(tmp_path):
        small, large = spill.full(5, 1, np.int64), spill.full((25, 2), -1, np.int64)
    assert is_mapped(large) and not is_mapped(small) and not list(tmp_path.iterdir())
    large[3] = 9
    spill.release()
    assert large.shape == (25, 2) and large.sum() == 18 - 48


def test_a_disk_with_no_room_is_named(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with spill.into(tmp_path), pytest.raises(OSError, match=tmp_path.name):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            spill.joined([np.zeros(100_000)])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("count", [0, 1, 7, 8, 100])
def test_work_by_pieces_equals_numpy(tmp_path, count):
    random = np.random.default_rng(count)
    table, rows = random.normal(size=(100, 3)).astype(np.float32), random.integers(100, size=count)
    with spill.into(tmp_path):
        assert np.array_equal(spill.take(table, rows), table[rows])
        assert np.array_equal(spill.rowwise(np.add, rows, table[:count, 1]), rows + table[:count, 1])
        assert np.array_equal(spill.ordered(rows[own] for own in spill.pieces(count)), np.sort(rows))
