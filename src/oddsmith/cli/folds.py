"""The options that say how a comparison splits the rows."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from oddsmith.cli.options import flag
from oddsmith.errors import ParameterError

if TYPE_CHECKING:
    from oddsmith.design.settings import TermSettings
    from oddsmith.io.inputs import Inputs
    from oddsmith.resampling.loop import Resampling

_PANEL = "FoldFlags"


@dataclass(frozen=True)
class FoldFlags:
    cv: Annotated[int | None, flag("K", "The number of folds. By default 5.", panel=_PANEL)] = None
    groups: Annotated[
        str | None,
        flag("COL", "Keep rows that share this column's value in one fold.", panel=_PANEL),
    ] = None
    time: Annotated[
        str | None,
        flag("COL", "Dates or numbers. Each fold is fitted on earlier rows alone.", panel=_PANEL),
    ] = None

    def check(self) -> None:
        least = 2 if self.time is None else 1
        if self.cv is not None and self.cv < least:
            raise ParameterError(f"--cv must be {least} or more, not {self.cv}.")

    def resampling(self, inputs: "Inputs", terms: "TermSettings") -> "Resampling":
        from oddsmith.kernels.threads import thread_count
        from oddsmith.model_selection.compare import resampling_to_compare, without_time

        inputs, terms = replace(inputs, group=self.groups), without_time(terms, self.time)
        return resampling_to_compare(inputs, terms, thread_count(), self.cv or 5, self.time)
