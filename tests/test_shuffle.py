"""Each epoch visits the rows in a fresh permutation that looks uniform."""

from collections import Counter
from math import factorial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse, stats

import gdfast
from gdfast._backends.shuffle import shuffled_rows


def order(rows, seed=0, epoch=0):
    return shuffled_rows(rows, seed, epoch, 0, rows)


@pytest.mark.parametrize("rows", [2, 3, 5, 31, 32, 33, 64, 65, 257, 1000])
@pytest.mark.parametrize(("seed", "epoch"), [(0, 0), (2**63 - 1, 1)])
def test_a_fit_visits_each_row_once_in_the_shared_order(backend, rows, seed, epoch):
    def position_as_rate(step):
        return np.where(step // rows == epoch, step % rows + 1, 0) / 4096

    # Each row has a column to itself, so its coefficient records the rate at which it was met.
    X, y = sparse.eye_array(rows, format="csr"), np.full(rows, 2048.0)
    options = {"learning_rate": position_as_rate, "epochs": epoch + 1, "fit_intercept": False}
    model = gdfast.fit(X, y, batch_size=1, seed=seed, backend=backend, **options)
    assert_array_equal(model.coef[order(rows, seed, epoch)], np.arange(1, rows + 1))


def test_every_length_gets_a_permutation():
    for rows in [*range(1, 300), 65_535, 65_536, 65_537]:
        assert_array_equal(np.sort(order(rows, epoch=rows)), np.arange(rows))


def test_rows_past_32_bits_are_reached():
    rows = 2**34 + 5
    picks = shuffled_rows(rows, 0, 0, 2**33, 2**33 + 10_000)
    assert len(set(picks)) == len(picks)
    assert stats.kstest(picks / rows, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("rows", [2, 3, 4, 5])
def test_every_order_of_a_few_rows_is_about_as_likely(rows):
    draws = 60 * factorial(rows) if rows < 5 else 2000
    seen = Counter(tuple(order(rows, epoch=epoch)) for epoch in range(draws))
    assert len(seen) == factorial(rows)
    assert stats.chisquare(list(seen.values())).pvalue > 1e-4


def test_any_row_is_as_likely_at_any_position():
    seen = sum(np.eye(13)[order(13, epoch=epoch)] for epoch in range(1500))
    assert stats.chi2_contingency(seen).pvalue > 1e-4


@pytest.mark.parametrize("rows", [10_000, 2**15 + 1])
def test_an_order_says_nothing_of_its_neighbours_or_of_other_epochs(rows):
    first = order(rows)
    others = [np.arange(rows), np.roll(first, 1), order(rows, epoch=1), order(rows, seed=1)]
    for other in others:
        table = np.histogram2d(first, other, bins=16)[0]
        assert stats.chi2_contingency(table).pvalue > 1e-4
    assert not np.array_equal(order(rows, seed=1), order(rows, epoch=1))
