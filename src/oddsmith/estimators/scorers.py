"""scikit-learn's scorers, which take an estimator and rows, in the search for a penalty."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sklearn import get_config
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object

from oddsmith.errors import ParameterError
from oddsmith.estimators.logistic import LogisticRegression
from oddsmith.glm import LogisticFit
from oddsmith.io.inputs import is_unread, rows_of
from oddsmith.model_selection.scorers import ModelScorer
from oddsmith.models.gross_shifts import unwatched
from oddsmith.models.model import Model
from oddsmith.notices import collecting
from oddsmith.resampling.loop import Fold
from oddsmith.resampling.splits import ListedSplit
from oddsmith.typedefs import Vector


@dataclass(frozen=True, eq=False)
class EstimatorScorer:
    scoring: Any  # A scorer, or the name of one.
    X: Any = field(default=None, repr=False)  # As `fit` was given it. No fitted model keeps it.

    def __call__(self, fold: Fold) -> ModelScorer:
        data = fold.resampling.data
        is_listed = isinstance(fold.resampling.splits[fold.index], ListedSplit)
        if not (is_listed and data.source) or data.has_offset:
            raise ParameterError(
                "This scorer needs rows in memory, and cannot pass on an offset. Choose one of "
                "the built-in scores, such as 'neg_log_loss' or 'roc_auc'."
            )
        take = partial(rows_of, data.source.inputs.X)
        if hasattr(self.X, "columns") and not is_unread(self.X):
            take = partial(_safe_indexing, self.X)
        test = fold.inputs(take)[1]

        def score(model: Model[LogisticFit]) -> float:
            settings = model.fit.settings
            estimator = LogisticRegression(C=settings.C, l1_ratio=settings.l1_ratio, n_jobs=1)
            estimator._model = model
            with unwatched(), collecting():  # The user was told about all rows at once.
                return self.score(estimator, test.X, test.y, test.weight)

        return score

    def score(self, estimator: object, X: Any, y: Vector, weight: Vector | None) -> float:
        scorer = get_scorer(self.scoring)
        is_routed = get_config()["enable_metadata_routing"]
        if is_routed and not get_routing_for_object(scorer).consumes("score", ["sample_weight"]):
            weight = None
        return float(
            scorer(estimator, X, y, **({} if weight is None else {"sample_weight": weight}))
        )
