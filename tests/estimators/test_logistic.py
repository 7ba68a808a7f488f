import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import simulated, two_normals
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from oddsmith import DataError, LogisticRegression, OddsmithWarning, ParameterError

X, Y = two_normals()


@pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
@parametrize_with_checks([LogisticRegression(), LogisticRegression(C=1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    grid = {"logisticregression__C": [1e-4, np.inf]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", n_jobs=2).fit(X, Y)
    assert search.best_params_ == {"logisticregression__C": np.inf}


def long_fit(_=None):
    return LogisticRegression(n_jobs=2).fit(*simulated(100_000, 5)).coef_


def test_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        for coef in pool.map(long_fit, range(8)):
            assert_array_equal(coef, long_fit())


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_after_a_fork():
    expected, context = long_fit(), multiprocessing.get_context("fork")
    results = context.Queue()
    context.Process(target=lambda: results.put(long_fit())).start()
    assert_array_equal(results.get(timeout=60), expected)


def spoiled(value):
    values = X.copy()
    values[17, 1] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((spoiled(np.nan), Y), "NaN at row 17, column 1"),
        ((np.asfortranarray(spoiled(np.nan)), Y), "NaN at row 17, column 1"),
        ((sparse.csr_array(spoiled(np.nan)), Y), "NaN at row 17, column 1"),
        ((spoiled(-np.inf), Y), "-inf at row 17, column 1"),
        ((X, np.ones(1000)), "only one class"),
        ((X[:0], Y[:0]), "no rows"),
        ((X, Y[:-1]), "1,000 rows but y has 999"),
        ((X, Y, -np.ones(1000)), "negative"),
        ((X, X[:, 0]), "not a class label"),
        ((X, np.arange(1000) % 3, None, X[:, 0]), "offset"),
    ],
)
def test_bad_data_names_the_cause(arguments, cause):
    with pytest.raises(DataError, match=cause):
        LogisticRegression().fit(*arguments)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_bad_rows_are_not_scored(method, n_classes, value):
    model = LogisticRegression().fit(X, np.arange(1000) % n_classes)
    with pytest.raises(DataError, match="row 17, column 1"):
        getattr(model, method)(spoiled(value))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"C": 0}, "C must be"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"solver": "newtn"}, "Did you mean `newton`"),
        ({"learning_rate": 0.1}, "no learning_rate"),
        ({"max_iter": 0}, "max_iter"),
        ({"tol": "small"}, "tol"),
        ({"class_weight": {True: -1}}, "class_weight"),
        ({"firth": True, "C": 1}, "Firth"),
        ({"solver": "stochastic_ascent", "random_state": "x"}, "random_state"),
    ],
)
def test_bad_parameters_name_the_cause(options, cause):
    with pytest.raises(ParameterError, match=cause):
        LogisticRegression(**options).fit(X, Y)


def test_an_l1_ratio_with_no_penalty_says_so():
    with pytest.warns(OddsmithWarning, match="Set C"):
        LogisticRegression(l1_ratio=1).fit(X, Y)


def test_an_offset_is_needed_again():
    with pytest.raises(DataError, match="offset"):
        LogisticRegression().fit(X, Y, offset=X[:, 0]).predict(X)


def test_verbose_reports_steps(capsys):
    LogisticRegression(verbose=True).fit(X, Y)
    assert "Step 2" in capsys.readouterr().err
