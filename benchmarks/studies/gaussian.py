"""The tuned Gaussian model against ridge logistic regression, and against the exact fit.

    python -m benchmarks.studies.gaussian [numbers | frames | normal] [TABLE ...]

`numbers` takes the numeric columns of complete rows, and `frames` the tables as they are, with
categories and gaps. Each gives the held-out log loss, the ratio of CPU times on one thread, and how
far a change of units moves a probability. `normal` simulates classes that are truly normal.
"""

import sys
import time
import warnings

import numpy as np
from sklearn.model_selection import StratifiedKFold

from benchmarks import tables
from benchmarks.tables import Source
from oddsmith import (
    GaussianDiscriminantAnalysis,
    GaussianDiscriminantAnalysisCV,
    LogisticRegressionCV,
)

GROUPS = {
    "First trials": "cancer wine digits cells spambase credit churn",
    "Also tuned on": "iris glass crabs alzheimer jobs juice lending mortgage pension labour mroz "
    "parkinson olive athletes biopsy pottery body cars cars93 cats diabetes hitters kyphosis "
    "melanoma nodal possum scat setosa tissue toxicity urine",
    "Never tuned on": "attrition card college crashes election email frogs hawks leaves penguins "
    "remote spam7 telecom titanic wells colours heights jays kilns leafshape oils prestige "
    "regions skulls species stroke",
}
tables.TABLES |= {
    "athletes": Source("DAAG/ais", "sex"),
    "biopsy": Source("MASS/biopsy", "class", "ID"),
    "body": Source("openintro/bdims", "sex"),
    "card": Source("AER/CreditCard", "card"),
    "cars": Source("ISLR/Auto", "origin", "name"),
    "cars93": Source("MASS/Cars93", "Origin"),
    "cats": Source("MASS/cats", "Sex"),
    "colours": Source("MASS/crabs", "sp", "index"),
    "diabetes": Source("heplots/Diabetes", "group"),
    "hawks": Source(
        "Stat2Data/Hawks", "Species", "Month Day Year StandardTail Tarsus WingPitFat KeelFat Crop"
    ),
    "heights": Source("carData/Davis", "sex"),
    "hitters": Source("ISLR/Hitters", "League"),
    "iris": Source("sklearn/iris", "target"),
    "jays": Source("Stat2Data/BlueJays", "KnownSex", "Sex"),
    "kilns": Source("heplots/Pottery2", "Region", "Kiln"),
    "kyphosis": Source("rpart/kyphosis", "Kyphosis"),
    "leafshape": Source("DAAG/leafshape", "arch"),
    "leaves": Source("modeldata/leaf_id_flavia", "species"),
    "melanoma": Source("MASS/Melanoma", "status"),
    "nodal": Source("boot/nodal", "r", "m"),
    "oils": Source("modeldata/oils", "class"),
    "olive": Source("dslabs/olive", "area", "region"),
    "penguins": Source("palmerpenguins/penguins", "sex"),
    "possum": Source("DAAG/possum", "sex", "case site"),
    "pottery": Source("carData/Pottery", "Site"),
    "prestige": Source("carData/Prestige", "type", "census"),
    "regions": Source("dslabs/olive", "region"),
    "scat": Source("modeldata/scat", "Species"),
    "setosa": Source("sklearn/iris", "target", "", lambda species: species == 0),
    "skulls": Source("HSAUR/skulls", "epoch"),
    "spam7": Source("DAAG/spam7", "yesno"),
    "species": Source("palmerpenguins/penguins", "species"),
    "stroke": Source("modeldata/ischemic_stroke", "stroke"),
    "tissue": Source("dslabs/tissue_gene_expression", "y"),
    "titanic": Source("carData/TitanicSurvival", "survived"),
    "toxicity": Source("modeldata/steroidogenic_toxicity", "class"),
    "urine": Source("boot/urine", "r"),
    "wells": Source("carData/Wells", "switch"),
}
FRAMES = (
    "credit churn lending mortgage pension labour birthwt pima juice chile jobs adult insurance"
)
MODELS = {
    "ridge": LogisticRegressionCV(n_jobs=1),
    "lda": GaussianDiscriminantAnalysis(n_jobs=1),
    "qda": GaussianDiscriminantAnalysis(covariance="per_class", n_jobs=1),
    "gda": GaussianDiscriminantAnalysisCV(n_jobs=1),
}


def loss_and_time(model, X, y, new_X, new_y):
    start = time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - start
    return -model.predict_log_proba(new_X)[np.arange(len(new_y)), new_y].mean(), seconds


def moved_by_units(X, y):
    """The most that a probability moves when each number gets another scale and origin."""
    generator, other = np.random.default_rng(0), X.copy()
    for name in X.select_dtypes("number"):
        other[name] = (X[name] + X[name].std() * generator.normal(0, 10)) * 10 ** generator.normal()
    first, second = (MODELS["gda"].fit(each, y).predict_proba(each) for each in (X, other))
    return np.abs(first - second).max()


def on_table(name, kind):
    """Each model's loss, and the tuned model's ratios to ridge's loss and time."""
    X, y = tables.load(name)
    if kind == "numbers":
        X = X.select_dtypes("number").astype(float)
        X, y = X.dropna(), y[X.notna().all(axis=1)]
    splits = list(StratifiedKFold(4, shuffle=True, random_state=0).split(X, y))
    found = [
        [loss_and_time(model, X.iloc[a], y[a], X.iloc[b], y[b]) for a, b in splits]
        for model in MODELS.values()
    ]
    losses, seconds = np.mean(found, axis=1)[:, 0], np.median(found, axis=1)[:, 1]
    against = losses.clip(1e-300) / losses[0]
    ratios = against[-1], seconds[-1] / seconds[0]
    cells = [
        f"{len(X):,} × {X.shape[1]}",
        *(f"{loss:.3f}" if loss > 0.01 else f"{loss:.1e}" for loss in losses),
    ]
    cells += [*(f"{ratio:.2f}" for ratio in ratios), f"{moved_by_units(X, y):.0e}"]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return *against, ratios[1]


def on_tables(kind, names):
    names = names or (FRAMES.split() if kind == "frames" else [])
    groups = {"Chosen": names} if names else {k: v.split() for k, v in GROUPS.items()}
    print(f"| Table | Size | {' | '.join(MODELS)} | Loss ratio | Time ratio | Units |")
    found = {k: [on_table(name, kind) for name in tables.available(v)] for k, v in groups.items()}
    for group, rows in (found | {"All": [row for each in found.values() for row in each]}).items():
        means, worst = np.exp(np.log(rows).mean(axis=0)), np.max(rows, axis=0)
        # An exact fit's loss on separated classes can be 1e-30, which would set a mean.
        lda, qda, gda = np.median(rows, axis=0)[1:4]
        print(
            f"{group} ({len(rows)}), against ridge: medians lda {lda:.2f}, qda {qda:.2f}, gda "
            f"{gda:.2f}; gda's geometric mean {means[3]:.3f} (at worst {worst[3]:.3f}), in "
            f"{means[4]:.2f} of the time (at worst {worst[4]:.2f})"
        )


def normal_classes(generator, n_rows, n_columns, covariance):
    y = np.arange(n_rows) % 3
    shapes = (
        np.eye(n_columns) + generator.normal(size=(3, n_columns, n_columns)) * 0.5 / n_columns**0.5
    )
    X = generator.normal(size=(n_rows, n_columns))
    X += generator.normal(size=(3, n_columns))[y] * 1.2 / n_columns**0.5
    return np.einsum("ij,ijk->ik", X, shapes[y * (covariance == "per_class")]), y


def on_normal_classes(runs=20):
    print("| Covariance | Rows × columns | Tuned over exact: mean | Worst |")
    for covariance, exact in (("shared", "lda"), ("per_class", "qda")):
        for n_rows, n_columns in ((150, 5), (600, 10), (3000, 10), (3000, 30)):
            ratios = []
            for seed in range(runs):
                X, y = normal_classes(
                    np.random.default_rng(seed), n_rows + 9000, n_columns, covariance
                )
                sides = X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]
                ours, theirs = (loss_and_time(MODELS[key], *sides)[0] for key in ("gda", exact))
                ratios.append(ours / theirs)
            size = f"{n_rows:,} × {n_columns}"
            print(f"| {covariance} | {size} | {np.mean(ratios):.3f} | {max(ratios):.3f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    study, *chosen = sys.argv[1:] or ["numbers"]
    on_normal_classes() if study == "normal" else on_tables(study, chosen)
