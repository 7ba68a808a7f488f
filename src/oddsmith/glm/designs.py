"""Ordinal and conditional regression as `Method`s: logistic fits with families of their own."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar

import numpy as np

from oddsmith.checks import check_choice
from oddsmith.design.dataset import Dataset, Encoding
from oddsmith.design.labels import class_order
from oddsmith.errors import DataError, ParameterError, listed
from oddsmith.glm.families import Conditional, Family, Ordinal
from oddsmith.glm.matched import arranged
from oddsmith.glm.result import LogisticFit
from oddsmith.glm.settings import LogisticSettings
from oddsmith.models.spec import Run
from oddsmith.notices import option, warn
from oddsmith.options import OrderOptions
from oddsmith.typedefs import Label


@dataclass(kw_only=True)
class OrdinalSettings(OrderOptions, LogisticSettings):
    """A fit's settings have the classes themselves in `order`."""

    key: ClassVar[str] = "ordinal"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_plain(self, intercept=True)
        if self.order is None:
            return
        if isinstance(self.order, str | set | frozenset) or not np.iterable(self.order):
            raise ParameterError(
                f"order must list the classes from the lowest up, such as ['low', 'high'], not "
                f"{self.order!r}."
            )
        self.order = tuple(x.item() if isinstance(x, np.generic) else x for x in self.order)
        if twice := [label for at, label in enumerate(self.order) if label in self.order[:at]]:
            raise ParameterError(f"The order names {listed(twice)} twice. List each class once.")

    def family(self, n_classes: int) -> Ordinal:
        if self.order is None or len(self.order) != n_classes:
            raise ValueError("`order` does not list the classes")
        return Ordinal(np.argsort(np.argsort(np.array(self.order, object))).tolist())

    def event_for(self, named: Label | None) -> Label | None:
        """Of two classes in a given order, the event is by default the higher."""
        return self.order[1] if named is None and self.order and len(self.order) == 2 else named

    def prepared(self, data: Dataset) -> tuple[LogisticSettings, Family, Dataset]:
        settings = replace(self, order=self._classes(data.encoding))
        return settings, settings.family(len(data.counts.rows)), data

    def fit(self, data: Dataset, run: Run) -> LogisticFit:
        return LogisticSettings.fit(self.prepared(data)[0], data, run)

    def _classes(self, encoding: Encoding) -> list[Label]:
        classes = encoding.classes
        if self.order is None:
            is_number = all(isinstance(label, Real) for label in classes.tolist())
            if not (encoding.order or is_number):
                how = option("order=[...], or give y an ordered type", "--order A,B,C")
                raise DataError(
                    f"The target's classes are text with no order: {listed(classes)}. An ordinal "
                    f"model needs them from the lowest up, so list them with {how}."
                )
            return classes[list(encoding.ranked)].tolist()  # type: ignore[no-any-return]
        order = tuple(self.order)
        if classes.dtype.kind in "iuf":  # As typed in a command, or as whole numbers in floats.
            order = tuple(map(_as_number, order))
        if not (positions := class_order(classes, order)):
            lacking = [x for x in classes[:, None] if not class_order(x, order)]
            raise DataError(
                f"The order lacks the target's {listed(np.concatenate(lacking))}. List every "
                "class, from the lowest up."
            )
        if len(order) > len(classes):
            found = [any(class_order(x, (label,)) for x in classes[:, None]) for label in order]
            unused = listed(x for x, has in zip(self.order, found, strict=True) if not has)
            warn(f"No row has the class {unused}, so it is left out of the order.")
        return classes[list(positions)].tolist()  # type: ignore[no-any-return]


@dataclass(kw_only=True)
class ConditionalSettings(LogisticSettings):
    key: ClassVar[str] = "conditional"
    is_conditional: ClassVar[bool] = True
    fit_intercept: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_plain(self, intercept=False)

    def family(self, _n_classes: int) -> Conditional:
        return Conditional()

    def prepared(self, data: Dataset) -> tuple[LogisticSettings, Family, Dataset]:
        return self, *arranged(data)

    def fit(self, data: Dataset, run: Run) -> LogisticFit:
        if data.encoding.options.missing == "multiple":
            multiple = option('missing="multiple"', "--missing multiple")
            raise ParameterError(
                f"{multiple} draws each row's gaps on its own, and a conditional model couples the "
                "rows of a group. Leave it out, or drop the rows with gaps."
            )
        return super().fit(data, run)


METHODS = {kind.key: kind for kind in (LogisticSettings, OrdinalSettings, ConditionalSettings)}


def _check_plain(settings: LogisticSettings, *, intercept: bool) -> None:
    check_choice("on_separation", settings.on_separation, ("shrink", "raise"))
    if settings.firth or settings.solver != "newton" or settings.fit_intercept != intercept:
        raise ParameterError(f"No {settings.key} fit takes firth, solver or fit_intercept.")


def _as_number(label: Label) -> Label:
    try:
        return float(label) if isinstance(label, str) else label
    except ValueError:
        return label
