"""How often the test of proportional odds rejects at 5%, on simulated rows where they hold.

python -m benchmarks.studies.proportional_odds
"""

import warnings

import numpy as np

from oddsmith import OrdinalRegression

SHAPES = [
    (1000, 3, (0.25, 0.5, 0.75)),
    (200, 3, (0.25, 0.5, 0.75)),
    (200, 10, (0.25, 0.5, 0.75)),
    (200, 10, (0.45, 0.5, 0.95)),
]


def rejections(n_rows, n_terms, below, repeats=400):
    generator, p_values = np.random.default_rng(0), []
    cuts = np.log(below) - np.log1p(np.negative(below))
    for _ in range(repeats):
        X = generator.normal(size=(n_rows, n_terms))
        y = np.digitize(X[:, 0] + generator.logistic(size=n_rows), cuts)
        model = OrdinalRegression().fit(X, y)
        summaries = (model.summary(X, y, robust=robust) for robust in (False, True))
        p_values.append([summary.proportional_odds["p_value"][0] for summary in summaries])
    return (np.array(p_values, float) < 0.05).mean(axis=0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for shape in SHAPES:
        model, robust = rejections(*shape)
        print("{} rows, {} terms, cuts at {}:".format(*shape), f"{model:.1%}, robust {robust:.1%}")
