"""Every storage gives the products of the plain matrix that it stands for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from oddsmith.design.arrays import as_design
from oddsmith.matrix.coded import CodedCategory, Layout

N_ROWS = 1203


def plain():
    generator = np.random.default_rng(0)
    values = generator.integers(-9, 9, size=(N_ROWS, 7)) * (generator.random((N_ROWS, 7)) < 0.5)
    return values.astype(float)


def coded():
    generator = np.random.default_rng(1)
    numbers = np.asfortranarray(generator.normal(size=(N_ROWS, 2)))
    shares = [np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.2, 0.3, 0.4])]
    codes = [generator.integers(len(share) + 1, size=N_ROWS) for share in shares]
    first, second = (
        np.vstack([np.eye(len(s)), s])[c, 1:] for s, c in zip(shares, codes, strict=True)
    )
    layout = Layout(7, np.array([2, 6]), (CodedCategory(0, shares[0]), CodedCategory(3, shares[1])))
    return layout.design(numbers, codes), np.c_[first, numbers[:, 0], second, numbers[:, 1]]


STORAGES = {
    "c": lambda x: x,
    "fortran": np.asfortranarray,
    "float32": lambda x: x.astype(np.float32),
    "integers": lambda x: x.astype(int),
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
}


@pytest.fixture(params=[*STORAGES, "coded"])
def pair(request):
    if request.param == "coded":
        design, values = coded()
    else:
        design, values = as_design(STORAGES[request.param](plain())), plain()
    return design.cut(2, N_ROWS).cut(3, 1200), values[5:1202]


@pytest.mark.parametrize("lines", [1, 3])
def test_products(pair, lines):
    design, values = pair
    generator = np.random.default_rng(2)
    origin = generator.normal(size=7) * [1, 0, 1, 1, 0, 0, 1]
    full = np.c_[np.ones(len(values)), values - origin]
    coef, by = generator.normal(size=(lines, 8)), generator.random((lines, len(values)))
    gram = full.T * by[0] @ full
    assert_allclose(design.matvec(coef, origin), coef @ full.T, atol=1e-12)
    assert_allclose(design.rmatvec(by, origin), by @ full, atol=1e-9)
    assert_allclose(design.sandwich(by[0], origin), gram, atol=1e-9)
    assert_allclose(design.sandwich(by[0], origin, rough=True), gram, atol=1e-5 * gram.max())
    assert_allclose(design.squares(by[0], origin), np.diag(gram), atol=1e-9)


def test_the_sparse_gram_product_needs_no_gram_matrix():
    design, generator = as_design(sparse.csr_array(plain())), np.random.default_rng(3)
    weight, origin, line = generator.random(N_ROWS), generator.random(7), generator.random(8)
    assert_allclose(
        design.sandwich_matvec(weight, origin, line), design.sandwich(weight, origin) @ line
    )


def test_rows_and_bounds(pair):
    design, values = pair
    picks = np.array([4, 0, 900, 4])
    joined = design.take(picks).stack([design.cut(10, 20)])
    assert_array_equal(joined.array(), np.vstack([values[picks], values[10:20]]))
    assert_array_equal(design.bounds().low, values.min(axis=0))
    assert_array_equal(design.bounds().high, values.max(axis=0))


@pytest.mark.parametrize("terms", [[1, 2, 4, 5], [0, 3], [6]])
def test_chosen_terms(pair, terms):
    design, values = pair
    chosen, coef = design.choose(np.array(terms)), np.arange(len(terms) + 1.0)[None]
    assert_array_equal(chosen.array(), values[:, terms])
    scores = chosen.matvec(coef, np.zeros(len(terms)))
    assert_allclose(scores[0], values[:, terms] @ coef[0, 1:], atol=1e-12)
