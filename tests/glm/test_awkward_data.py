"""Every route to a logistic fit, on data that mixes what real columns do."""

import awkward_routes as routes
import numpy as np
import pytest
from awkward import TRAITS, awkward_case, verdict
from threadpoolctl import threadpool_limits

from oddsmith import LogisticRegression
from oddsmith.glm import settings

LONG = 20_000  # Fits start on samples.
GUIDED = 50_000  # Folds start from a path on all rows.

# For each route, the seeds at each number of rows.
SEEDS = {
    verdict: {60: range(8), 400: range(8, 30), LONG: [2006, 2007, 2009, 2011, 2014, 2015, 701840]},
    routes.path: {400: range(1, 12), LONG: [2009]},
    routes.tuning: {400: [2, 4, 5, 10, 626], GUIDED: [2013]},
    routes.gradient_ascent: {400: [2, 3, 9, 16, 20], LONG: [2013]},
    routes.stochastic_ascent: {400: [2, 3, 9, 16, 20]},
    routes.firth: {60: range(6), 400: [*range(6, 16), 1006, 1007], LONG: [2011]},
    routes.profile: {60: [28, 209, 484], 400: [8, 40], 1500: [11], LONG: [2003]},
    routes.firth_profile: {400: [1, 2, 4, 1000, 1009], 1500: [51]},
    routes.streamed: {400: [2, 3, 10, 16], LONG: [2015]},
    routes.on_dask: {400: [2, 3, 10, 16], LONG: [2011]},
}
CASES = [
    (route, seed, n_rows)
    for route, sizes in SEEDS.items()
    for n_rows, seeds in sizes.items()
    for seed in seeds
]


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    """The references make many small solves, and waking threads on busy cores is very slow."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def short_ascents(monkeypatch):
    """On such data first-order steps crawl to their limit, and Newton's method finishes the fit."""
    monkeypatch.setitem(settings._STEP_LIMITS, "gradient_ascent", 400)
    monkeypatch.setitem(settings._STEP_LIMITS, "stochastic_ascent", 60)


@pytest.mark.parametrize(("route", "seed", "n_rows"), CASES)
def test_the_result_is_that_of_a_plain_reference(route, seed, n_rows):
    assert route(awkward_case(seed, n_rows)) == "right"


@pytest.mark.parametrize("route", SEEDS)
def test_the_cases_cover_every_trait(route):
    cases = [awkward_case(*case) for used, *case in CASES if used is route]
    assert {trait for case in cases for trait in case.traits} == set(TRAITS)


def test_a_nested_fit_converges_where_a_term_is_flat_to_rounding():
    """Holding the term at 0 by constraint loses as much as leaving its column out."""
    case = awkward_case(261, 60)
    summary = LogisticRegression().fit(case.X, case.y).summary(case.X, case.y)
    rest = np.delete(case.X, 5, axis=1)
    smaller = LogisticRegression().fit(rest, case.y).summary(rest, case.y)
    expected = smaller.fit["deviance"] - summary.fit["deviance"]
    assert summary.tests()["statistic"][5] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("seed", "n_rows"), [(4201, None), (4360, None), (8751, None), (26976, 60)]
)
def test_time_stamps_do_not_hide_a_class_that_is_cut_off(seed, n_rows):
    assert verdict(awkward_case(seed, n_rows)) == "right"
