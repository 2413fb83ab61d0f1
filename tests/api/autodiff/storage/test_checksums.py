"""The checksums that guard a tape's arrays, and the copies that it makes."""

import itertools

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.autodiff.storage import checksums, words
from clcuda.api.launch.launcher import Session
from clcuda.api.memory.describe import describe

SIZES = [1, 4096, 4097, 4255, 65_536, 65_537, 140_000, 200_000, 262_144, 262_145, 470_001]


def checksum(array):
    with Session(cu.current_device()) as session:
        view = session.view(describe(array, "array"), False)
        return int(checksums.Checksummer()(session, view, array.itemsize))


@pytest.mark.parametrize("size", SIZES)
def test_only_the_contents_count(device, size):
    spaced = np.random.default_rng(size).random(2 * size, np.float32)[::2]
    with cu.device("cpu"):
        expected = checksum(spaced.copy())
    assert checksum(spaced) == checksum(spaced.copy()) == expected


@pytest.mark.parametrize("size", [200_000, 270_000])
@pytest.mark.parametrize("period", [2, 7, 128, 65_536])
def test_regular_changes_to_regular_data_are_seen(size, period):
    data = (np.arange(size) % period + 1).astype(np.float32)
    changed = [data, -data, 2 * data, data + 1, data[::-1], np.roll(data, 1), 0 * data]
    for first in (0, 5, 65_535, 131_072):
        for distance in (1, 32, 64, 96, 65_536):
            for factor in (-1, 2, 0):
                changed.append(data.copy())
                changed[-1][[first, first + distance]] *= factor
    for position in range(0, size, 4001):
        changed.append(data.copy())
        changed[-1].view(np.uint32)[position] ^= 1 << position % 32
    with cu.device("cpu"):
        assert len(set(map(checksum, changed))) == len({a.tobytes() for a in changed})


@pytest.mark.parametrize("values", [[0.0, 1.0, -1.0, 2.0, -2.0, 0.5, 3.0, np.inf], range(-4, 4)])
def test_words_that_are_mixed_together_are_told_apart(values):
    values = np.array(values)
    data = np.zeros(8192, np.float32 if values.dtype.kind == "f" else np.int32)
    found = set()
    with cu.device("cpu"):
        for column in itertools.product(values, repeat=4):
            data[5:1920:480] = column  # each of the 16 parts has 480 words
            found.add(checksum(data))
    assert len(found) == len(values) ** 4


@pytest.mark.parametrize("size", [300, 10_000])
def test_a_change_shows_in_both_halves(size):
    data, found = np.ones(size, np.float32), []
    with cu.device("cpu"):
        for position in range(0, size, size // 100):
            data[position] = 3
            found += divmod(checksum(data), 1 << 32)
    assert len(set(found)) == 200


@pytest.mark.parametrize("size", SIZES)
def test_the_last_word_counts_and_the_next_does_not(size):
    data = np.ones(size + 1, np.float32)
    with cu.device("cpu"):
        before = checksum(data[:size])
        data[size] = 2
        assert checksum(data[:size]) == before
        data[size - 1] = 2
        assert checksum(data[:size]) != before


@pytest.mark.parametrize("size", SIZES)
def test_copying_reaches_every_word(device, size):
    source, target = np.arange(1, size + 1, dtype=np.float32), cu.MemoryBlock(np.float32, size)
    with Session(cu.current_device()) as session:
        view = session.view(describe(source, "source"), False)
        words.copy(session, view, session.block_view(target, True), 4)
    np.testing.assert_array_equal(np.asarray(target), source)
