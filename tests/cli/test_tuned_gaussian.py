import numpy as np
import polars as pl
import pytest
from gaussians import skewed

from oddsmith import GaussianDiscriminantAnalysis, GaussianDiscriminantAnalysisCV, load


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        ("gda --cv 3", GaussianDiscriminantAnalysisCV(cv=3)),
        (
            "lda --power-transform --dof 4 --temperature 0.5",
            GaussianDiscriminantAnalysis(power_transform=True, dof=4.0, temperature=0.5),
        ),
    ],
)
def test_the_command_fits_the_estimators_model(run, folder, options, estimator):
    X, y = skewed()
    (rows := pl.from_numpy(X).with_columns(y=y)).write_csv(folder / "rows.csv")
    run(f"fit rows.csv -t y -o model.json --model {options}")
    loaded = load(folder / "model.json")
    assert repr(loaded) == repr(estimator)
    assert np.allclose(loaded.predict_proba(rows), estimator.fit(rows, "y").predict_proba(rows))
