import engines
import numpy as np
import pytest

from oddsmith.notices import collecting


@pytest.fixture(scope="session")
def postgres():
    with engines.postgres_server() as connection:
        yield engines.PostgreSQL(connection)


@pytest.fixture(params=["DuckDB", "SQLite", "PostgreSQL", "Onnx"])
def engine(request):
    if request.param == "PostgreSQL":
        return request.getfixturevalue("postgres")
    return getattr(engines, request.param)()


@pytest.fixture(autouse=True)
def _awkward_data():
    """The data has gaps and odd spellings on purpose, and the warnings are tested elsewhere."""
    with collecting():
        yield


@pytest.fixture
def agrees(engine):
    def check(model, frame, X=None, table="new", **options):
        X = frame if X is None else X
        predictions, probabilities = engine.score(model, frame, table=table)
        np.testing.assert_allclose(probabilities, model.predict_proba(X, **options), 0, 1e-9)
        assert predictions == model.predict(X, **options).tolist()
        return predictions

    return check
