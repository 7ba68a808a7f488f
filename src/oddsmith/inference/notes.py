"""What is said of a model of any kind, in the same words wherever it is shown."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from oddsmith.errors import counted
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.models.model import Fit, Model

_WEIGHT_KINDS: dict[str | None, str] = {
    "frequency": " (weights are frequencies)",
    "sampling": " (weights are sampling weights)",
}
_SENTENCE = re.compile(r"(?:`[^`]*`|.)+?(?:\.(?= )|$)", re.DOTALL)


class Note(NamedTuple):
    """A fact on how a fit came about. A report puts the cautions among its findings."""

    text: str
    is_caution: bool = False


def unsaid(notes: Iterable[str], said: Iterable[str] = ()) -> list[str]:
    """The notes, less each sentence that has been said, or that an earlier note holds."""
    known, fresh = {sentence for note in said for sentence in _sentences(note)}, []
    for note in notes:
        own = _sentences(note)
        fresh.append(" ".join(sentence for sentence in own if sentence not in known))
        known.update(own)
    return [note for note in fresh if note]


def _sentences(note: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE.findall(note)]


def rows_phrase(counts: ClassCounts, weight_kind: str | None) -> str:
    """Such as "200 rows of total weight 600 (weights are frequencies)"."""
    n_rows, total = int(counts.rows.sum()), float(counts.weights.sum())
    phrase = counted(n_rows, "row")
    if counts.table_rows:
        n_rows = round(counts.trials)
        phrase = f"{counted(counts.table_rows, 'row')} of {counted(n_rows, 'trial')}"
        total = total if counts.weighted else n_rows
    if total == n_rows and weight_kind != "sampling":
        return phrase
    return f"{phrase} of total weight {total:,.10g}{_WEIGHT_KINDS.get(weight_kind, '')}"


def recalibration_notes(model: Model[Fit]) -> Iterator[Note]:
    if (done := model.recalibration) is not None:
        slope = "" if done.slope == 1 else f", and multiplied its scores by {done.slope:.3g}"
        text = f"Recalibration on {counted(done.rows, 'row')} set the model's level{slope}."
        yield Note(f"{text} Its coefficients and effects have no errors or intervals.", True)


def titled(name: str, target: str | None) -> str:
    return name if target is None else f"{name} of `{target}`"


def quotable(model: Model[Fit]) -> Iterator[object]:
    """The users' text that sentences on this model may quote."""
    encoding, schema = model.encoding, model.encoding.schema
    yield from (encoding.roles.target, encoding.roles.weight, encoding.roles.offset)
    yield from (encoding.roles.trials, encoding.roles.sets)
    yield from (*model.classes, *schema.offered, *encoding.schema.names)
    for category in schema.categories:
        yield from (category.levels[0], f"{category.name}[{category.levels[0]}]")
