"""A fitted state for pickle: the model file's records as plain values, with nothing left out."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

import msgspec

from oddsmith.gaussian.search import GaussianChoice
from oddsmith.models.decision import Decision
from oddsmith.models.model import Fit, Model
from oddsmith.storage.envelope import VERSION, check_version
from oddsmith.storage.records.base import Count, FloatArray, IntArray, Record, Value, plain
from oddsmith.storage.records.model import DecisionRecord, ModelRecord

if TYPE_CHECKING:
    from oddsmith.gaussian import GaussianSettings
    from oddsmith.glm import LogisticSettings
    from oddsmith.model_selection.tune import SearchResult

R = TypeVar("R", bound=Record)


class SearchRecord(Record, frozen=True):
    scoring: str
    Cs: FloatArray
    l1_ratios: FloatArray
    scores: FloatArray
    coefs: FloatArray
    n_iter: IntArray
    chosen: tuple[Count, Count]


class ChoiceRecord(Record, frozen=True):
    tried: FloatArray
    n_folds: Count


class _PackedModel(Record, frozen=True):
    version: int
    model: ModelRecord
    search: SearchRecord | None
    choice: ChoiceRecord | None = None


class _PackedDecision(Record, frozen=True):
    version: int
    event: Count
    decision: DecisionRecord


def pack_model(model: Model[Fit]) -> object:
    search = choice = None
    if isinstance(model.tuned, GaussianChoice):
        choice = ChoiceRecord(model.tuned.tried, model.tuned.n_folds)
    elif s := cast("SearchResult | None", model.tuned):
        search = SearchRecord(s.scoring, s.Cs, s.l1_ratios, s.scores, s.coefs, s.n_iter, s.chosen)
    return plain(_PackedModel(VERSION, ModelRecord.of(model), search, choice), _as_it_is)


def unpack_model(state: dict[str, Any]) -> Model[Fit]:
    packed = _unpacked(state, _PackedModel)
    model = packed.model.restored()
    if (c := packed.choice) is not None:
        settings = cast("GaussianSettings", model.fit.settings)
        return replace(model, tuned=GaussianChoice(settings, c.tried, c.n_folds))
    if (s := packed.search) is None:
        return model
    from oddsmith.model_selection.tune import SearchResult  # Its metrics import Polars.

    results = s.scoring, s.Cs, s.l1_ratios, s.scores, s.coefs, s.n_iter, s.chosen
    method = cast("LogisticSettings", model.fit.settings)
    return replace(model, tuned=SearchResult(method, *results))


def pack_decision(decision: Decision) -> object:
    return plain(_PackedDecision(VERSION, decision.event, DecisionRecord.of(decision)), _as_it_is)


def unpack_decision(state: dict[str, Any]) -> Decision:
    packed = _unpacked(state, _PackedDecision)
    return packed.decision.restored(packed.event)


def _as_it_is(item: object) -> object:
    return item.value if isinstance(item, Value) else item


def _unpacked(state: dict[str, Any], record: type[R]) -> R:
    check_version("This pickle", state["version"])
    return msgspec.convert(state, record, dec_hook=_as_hinted)


def _as_hinted(hint: type, item: object) -> object:
    return hint(item) if isinstance(hint, type) and issubclass(hint, Value) else item
