"""The first read of an array gives what separate reads would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oddsmith import DataError, LogisticRegression
from oddsmith.design.arrays import scanned
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import MemoryRows
from oddsmith.matrix.scan import scan_of


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (1031, 130), (40_003, 5)])
def test_ranges_and_moments(shape, order):
    X = np.array(np.random.default_rng(0).normal(size=shape) + 1e9, order=order)
    X[:, -1] = 0.1
    block, bounds = scanned(Block(Dense.of(X)), 2)
    stats = scan_of(MemoryRows.of(block)).stats
    assert_array_equal([bounds.low, bounds.high], [X.min(axis=0), X.max(axis=0)])
    assert_allclose(stats.mean, (X - X[0]).mean(axis=0) + X[0], rtol=1e-15)
    assert_allclose(stats.variance, (X - X[0]).var(axis=0), rtol=1e-7)
    assert scan_of(MemoryRows.of(block.cut(0, 1))) is None


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("row", [0, 300, 699])
def test_nan_is_found_anywhere(row, order):
    X = np.ones((700, 4), order=order)
    X[row, 2] = np.nan
    with pytest.raises(DataError, match=f"NaN at row {row}, column 2"):
        scanned(Block(Dense.of(X)), 1)


def test_the_profile_has_the_sample_that_a_pass_would_draw():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(40_000, 5)), generator.integers(2, size=40_000)
    plain = LogisticRegression().fit(X, y).model_.profile
    weighted = LogisticRegression().fit(X, y, sample_weight=np.ones(len(y))).model_.profile
    assert plain.numbers.size < 4000
    assert_array_equal(plain.numbers.edges, weighted.numbers.edges)
    assert_array_equal(plain.numbers.shares, weighted.numbers.shares)
