"""`evaluate` and `compare`, against the same work done with scikit-learn, on simulated data."""

import numpy as np
from scipy.special import expit
from sklearn import discriminant_analysis, linear_model, metrics, naive_bayes
from sklearn.calibration import calibration_curve
from sklearn.model_selection import cross_validate

from benchmarks.harness import Contest, workload
from oddsmith import LogisticRegression, compare, evaluate


def _rows(n_rows, n_columns):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(n_rows, n_columns))
    odds = X @ generator.normal(size=n_columns) * 0.3 - 1
    return X, (generator.random(n_rows) < expit(odds)).astype(int)


@workload("evaluate, 1M × 20", goal=2)
def evaluation():
    X, y = _rows(1_000_000, 20)
    ours, theirs = LogisticRegression().fit(X, y), linear_model.LogisticRegression().fit(X, y)

    def with_oddsmith():
        result = evaluate(ours, X, y)
        return result.metrics, result.confusion, result.calibration, result.thresholds

    def with_scikit_learn():
        """It has no interval for the AUC and no calibration line, so it does less."""
        p = theirs.predict_proba(X)[:, 1]
        scores = (metrics.log_loss, metrics.brier_score_loss, metrics.roc_auc_score)
        return (
            [score(y, p) for score in (*scores, metrics.average_precision_score)],
            metrics.confusion_matrix(y, p > 0.5),
            calibration_curve(y, p, n_bins=10, strategy="quantile"),
            metrics.roc_curve(y, p, drop_intermediate=False),
        )

    return Contest(with_oddsmith, {"scikit-learn": with_scikit_learn}, input_bytes=X.nbytes)


@workload("compare of four models, 200k × 30", goal=5)
def comparison():
    X, y = _rows(200_000, 30)
    models = (  # Each with its fastest solver.
        linear_model.LogisticRegression(C=np.inf),
        discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr"),
        discriminant_analysis.QuadraticDiscriminantAnalysis(solver="eigen"),
        naive_bayes.GaussianNB(),
    )

    def with_scikit_learn():
        """It scores the log loss alone, so it does less."""
        return [cross_validate(model, X, y, scoring="neg_log_loss") for model in models]

    names = ["logistic", "lda", "qda", "naive_bayes"]
    return Contest(
        lambda: compare(X, y, models=names),
        {"scikit-learn": with_scikit_learn},
        input_bytes=X.nbytes,
    )
