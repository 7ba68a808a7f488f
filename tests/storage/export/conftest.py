import engines
import numpy as np
import pytest

from oddsmith.notices import collecting


@pytest.fixture(scope="session")
def postgres():
    with engines.postgres_server() as connection:
        yield engines.PostgreSQL(connection)


@pytest.fixture(scope="session")
def mariadb():
    with engines.mariadb_server() as connection:
        yield engines.MariaDB(connection)


def _named(request):
    if server := {"PostgreSQL": "postgres", "MariaDB": "mariadb"}.get(request.param):
        return request.getfixturevalue(server)
    return getattr(engines, request.param)()


DATABASES = ["DuckDB", "SQLite", "PostgreSQL", "MariaDB"]


@pytest.fixture(params=DATABASES)
def database(request):
    return _named(request)


@pytest.fixture(params=[*DATABASES, "Onnx"])
def engine(request):
    return _named(request)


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
