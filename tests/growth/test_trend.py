"""Which series count as growth."""

import math
import random
from array import array

import pytest

from sanrig.inside.growth.table import COUNT_BITS, add_rows, amount_of, blocks_of
from sanrig.inside.growth.trend import Trend, measured_span, trend


def capacity(needed, factor):
    return int(factor ** math.ceil(math.log(needed, factor)))


@pytest.mark.parametrize("rounds", [8, 16, 32, 64, 100])
def test_steady_growth_and_its_rate(rounds):
    values = [5000 + 70 * number for number in range(rounds)]
    first, last = measured_span(values)
    assert trend(values) is Trend.GROWING
    assert (values[last] - values[first]) / (last - first) == 70


@pytest.mark.parametrize("factor", [1.125, 1.5, 2])
def test_an_array_that_grows_in_steps_is_never_flat(factor):
    for each_round in range(1000, 2000, 37):
        values = [capacity(each_round * number, factor) for number in range(2, 74)]
        assert all(trend(values[:rounds]) is not Trend.FLAT for rounds in range(16, 65))
        assert Trend.GROWING in {trend(values[:rounds]) for rounds in (64, 68, 72)}


@pytest.mark.parametrize("full_at", range(1, 59))
def test_a_cache_that_has_filled_is_no_growth(full_at):
    values = [300 * min(number, full_at) for number in range(256)]
    assert trend(values[:64]) is not Trend.GROWING
    assert trend(values) is Trend.FLAT


def test_a_cache_that_fills_ever_more_slowly_is_no_growth():
    for half_life in range(2, 30):
        assert trend([int(1e6 * (1 - 0.5 ** (number / half_life))) for number in range(64)]) is not Trend.GROWING


def test_noise_is_no_growth_and_hides_none():
    chance = random.Random(1)
    for _ in range(2000):
        noise = [chance.randrange(1000) for _ in range(64)]
        assert trend(noise) is not Trend.GROWING
        assert trend([value + 500 * number for number, value in enumerate(noise)]) is Trend.GROWING


def test_a_counter_keeps_both_its_signs():
    for amount, blocks in [(0, 0), (96, 1), (-96, -1), (4096, -3), (-8, 5), (1 << 36, 1 << 24)]:
        counter = (amount << COUNT_BITS) + blocks
        assert (amount_of(counter), blocks_of(counter)) == (amount, blocks)


def test_the_counters_of_threads_add_up_though_each_has_wrapped_around():
    chance = random.Random(1)
    totals = [chance.randrange(-(1 << 62), 1 << 62) for _ in range(100)]
    rows = [[chance.getrandbits(64) for _ in totals] for _ in range(5)]
    rows.append([(total - sum(column)) % (1 << 64) for total, *column in zip(totals, *rows, strict=True)])
    assert add_rows([array("Q", row).tobytes() for row in rows]).tolist() == totals
