import numpy as np
import pytest
from gaussians import skewed
from numpy.testing import assert_allclose
from pictured import loans
from scipy.stats import chi2, multivariate_normal

from oddsmith import GaussianDiscriminantAnalysis
from oddsmith.present.drawing.columns import ModelColumns
from oddsmith.present.drawing.margins import Margin
from oddsmith.present.drawing.slices import Slice


@pytest.mark.parametrize("covariance", ["shared", "per_class"])
@pytest.mark.parametrize("shrinkage", [None, 0.3, 1.0])
def test_a_margin_is_the_projected_normal(covariance, shrinkage):
    model = GaussianDiscriminantAnalysis(covariance=covariance, shrinkage=shrinkage)
    model.fit(loans(), "status")
    directions = np.random.default_rng(0).normal(size=(2, 4)) * [1e-4, 0.1, 1, 1]
    margin = Margin.of(model.model_.fit.normals, directions, np.zeros(4))
    for position, whole in enumerate(np.broadcast_to(model.covariance_, (2, 4, 4))):
        normal = multivariate_normal(
            directions @ model.means_[position], directions @ whole @ directions.T
        )
        outline = margin.ellipses()[position]
        assert_allclose(margin.log_densities(outline)[position], normal.logpdf(outline.T), 1e-7)
        distances = 2 * (normal.logpdf(normal.mean) - normal.logpdf(outline.T))
        assert_allclose(chi2.cdf(distances, 2), 0.95, atol=1e-4)


@pytest.mark.parametrize("named", [["x0", "x1"], ["x1", "x0"]])
def test_a_drawing_of_all_columns_is_the_reshaped_model(named):
    options = {"power_transform": True, "dof": 5, "temperature": 0.6}
    model = GaussianDiscriminantAnalysis(covariance="per_class", **options).fit(*skewed(300, 2))
    view, order = Slice.of(ModelColumns(model.model_), named, 2), np.argsort(named)
    mesh = np.reshape(np.meshgrid(*(span.grid(7) for span in view.spans)), (2, -1))
    assert_allclose(view.posteriors(7).reshape(3, -1).T, model.predict_proba(mesh[order].T), 1e-6)
    rows, labels = model.sample(30_000, random_state=0)
    radii = model.mahalanobis(view.ellipses()[1][order].T)[:, 1]
    assert_allclose(radii, radii[0], 1e-6)
    assert_allclose((model.mahalanobis(rows[labels == 1])[:, 1] < radii[0]).mean(), 0.95, atol=0.01)
