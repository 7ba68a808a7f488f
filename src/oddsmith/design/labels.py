"""Class labels: from values of any type to sorted classes and 16-bit codes."""

from collections.abc import Sequence

import numpy as np

from oddsmith import limits
from oddsmith.errors import DataError, counted, listed, suggestion
from oddsmith.io.order import Order
from oddsmith.io.spelling import TRUTH_PAIRS, fold, truth_of
from oddsmith.kernels import codes as labels
from oddsmith.notices import option, warn
from oddsmith.typedefs import Codes, Indices, Label, Labels, Mask

_FEW_NUMBERS, _FEW_TEXTS = 100, 1000  # So many values are classes, however seldom they repeat.


def find_classes(y: Labels) -> tuple[Labels, Codes]:
    """The sorted distinct labels, and each row's position among them."""
    if y.dtype.char in "?bhilqBHILfd" and y.dtype.isnative and y.size:
        codes = np.empty(len(y), np.int16)
        low, high, exact = labels.narrow(y.view(np.uint8) if y.dtype == bool else y, codes)
        if exact and high - low <= 1:  # The usual two classes need no search.
            if low:
                codes -= low
            return np.arange(low, high + 1).astype(y.dtype), codes
        if exact and high - low < 32767:
            codes -= low
            present = np.bincount(codes) > 0
            classes = (np.flatnonzero(present) + low).astype(y.dtype)
            check_classes(classes)
            return classes, (np.cumsum(present) - 1).astype(np.int16)[codes]
    if y.dtype == object and y.size and type(y[0]) is str and (found := _text_classes(y)):
        return found
    _refuse_missing(y)
    try:
        classes, positions = np.unique(y, return_inverse=True)
    except TypeError as error:
        kinds = sorted({type(label).__name__ for label in y})
        raise DataError(f"y mixes labels of types {listed(kinds)}. Use one type.") from error
    check_classes(classes)
    return classes, positions.astype(np.int16)


def _text_classes(y: Labels) -> tuple[Labels, Codes] | None:
    """For objects that are all text. Hashing them is ten times as fast as sorting them."""
    texts = y.tolist()
    if set(map(type, texts)) != {str}:
        return None
    classes = np.array(sorted(set(texts)), object)
    check_classes(classes)
    positions = {label: position for position, label in enumerate(classes.tolist())}
    return classes, np.fromiter(map(positions.__getitem__, texts), np.int16, len(texts))


def codes_in(classes: Labels, y: Labels) -> Codes:
    """Each label's position among known classes."""
    return recoded(classes, *find_classes(y))


def recoded(classes: Labels, found: Labels, codes: Indices, used: Mask | None = None) -> Codes:
    """From positions among `found` to those among the classes. One not `used` may be any label."""
    positions = [
        _label_position(classes, label) if used is None or used[at] else 0
        for at, label in enumerate(found.tolist())
    ]
    if positions == list(range(len(found))):
        return codes.astype(np.int16, copy=False)
    return np.array(positions, np.int16).take(codes)


def _label_position(classes: Labels, label: object) -> int:
    """Where no class is spelled so, `high.` is `high`, and `yes` is True."""
    try:
        return class_position(classes, label, "The label")
    except DataError:
        known, text = [_spelling(name) for name in classes.tolist()], _spelling(label)
        alike = [name.removesuffix(".") == text.removesuffix(".") for name in known]
        if tuple(sorted(known)) in TRUTH_PAIRS:
            alike = [truth_of(name) == truth_of(text.removesuffix(".")) for name in known]
        if sum(alike) != 1:
            raise
    warn(f"In the target, read `{label}` as the class `{classes[alike.index(True)]}`.")
    return alike.index(True)


def check_weighted(n_classes: int, weightless: Sequence[object]) -> None:
    """Say which labels are no classes, as all their rows have weight 0."""
    if not n_classes:
        raise DataError("Every weight is zero, so no rows count. Give some a positive weight.")
    if weightless and n_classes > 1:
        warn(f"Left out the class {listed(weightless)}: all its rows have weight 0.")


def refuse_one_class(classes: Labels, n_rows: int) -> None:
    if len(classes) < 2:
        raise DataError(
            f"The target has only one class, {listed(classes)}, in {counted(n_rows, 'row')}. "
            "A classifier needs rows of at least two."
        )


def no_rows(without_target: int, incomplete: int) -> DataError:
    if incomplete:
        return DataError(
            "No rows are left, because each has a gap. Fill the gaps instead, as is the default, "
            "or leave out the columns that have most."
        )
    if without_target:
        return DataError(
            f"The target is empty in all {counted(without_target, 'row')}. Choose another column."
        )
    return DataError(
        option(
            "X has no rows. Check the filter or the file that it came from.",
            "The file has no rows below its header. Check the export that wrote it.",
        )
    )


def class_position(classes: Labels, label: object, role: str) -> int:
    """Where a label stands among the classes. Its text, as typed in a command, matches too."""
    known = classes.tolist()
    if label in known:
        return int(known.index(label))
    spellings = [_spelling(name) for name in known]
    if spellings.count(_spelling(label)) == 1:
        return spellings.index(_spelling(label))
    raise DataError(f"{role} `{label}` is not one of the classes. {suggestion(label, known)}")


def class_order(classes: Labels, declared: Order) -> tuple[int, ...]:
    """The classes' positions in a declared order, or none if that does not cover them all."""
    if not declared:
        return ()
    ranks: dict[object, int] = {}
    for rank, label in reversed(list(enumerate(declared))):
        ranks[fold(str(label))] = rank
    ranks.update((label, rank) for rank, label in enumerate(declared))
    found = [ranks.get(x, ranks.get(fold(str(x)), -1)) for x in classes.tolist()]
    return () if -1 in found else tuple(np.argsort(found, kind="stable").tolist())


def event_position(classes: Labels, event: Label | None, order: Sequence[int] = ()) -> int:
    """By default the second class, in the declared `order` if there is one."""
    if event is None:
        return order[1] if order else 1
    return class_position(classes, event, "The event")


def _spelling(label: object) -> str:
    return str(label).strip().lower().removesuffix(".0")


def check_classes(classes: Labels) -> None:
    """Refuse a target whose values alone show it to be a quantity or an identifier."""
    most = limits.MOST_CLASSES
    is_fractional = classes.dtype.kind == "f" and bool((classes % 1).any())
    if is_fractional and len(classes) > limits.MOST_FRACTIONAL_CLASSES:
        raise _quantity(classes)
    if len(classes) > most:
        raise DataError(
            f"The target holds {len(classes):,} distinct values, and the limit is {most:,} "
            "classes. Choose another target, or merge its rare classes."
        )


def check_repeats(classes: Labels, rows: Indices) -> None:
    """Refuse a target of many values that too few `rows` share for them to be classes."""
    is_numeric = classes.dtype.kind in "iuf"
    if len(classes) <= (_FEW_NUMBERS if is_numeric else _FEW_TEXTS):
        return
    lone = np.count_nonzero(rows == 1)
    # Labels that were recoded as 0, 1, 2, … may have a long tail. A quantity's tails have holes.
    is_measured = is_numeric and not (classes[0] >= 0 and classes[-1] < 1.25 * len(classes))
    if lone > (0.05 if is_measured else 0.5) * len(classes):
        raise (
            _quantity(classes)
            if is_numeric
            else DataError(
                f"The target holds {len(classes):,} distinct values, of which {lone:,} occur only "
                "once. Choose another target, or merge its rare classes."
            )
        )


def check_pairs(n_classes: int, table: str) -> None:
    """Refuse a table of every class against every other that would take too much memory."""
    if n_classes > limits.MOST_PAIRED_CLASSES:
        raise DataError(
            f"This needs a {table} of {n_classes:,} × {n_classes:,} classes, and the limit is "
            f"{limits.MOST_PAIRED_CLASSES:,}. Merge classes, or work from `predict_proba`."
        )


def _quantity(classes: Labels) -> DataError:
    return DataError(
        f"The target holds {len(classes):,} distinct numbers, so it is a continuous "
        "quantity and not a class label. Choose another target, group its values into "
        "classes, or write the labels as text. If it counts events, or is a proportion, "
        f"pass the totals as {option('trials=', '--trials')}."
    )


def gaps_in(y: Labels) -> Mask | None:
    """Where the values are NaN, None or infinite, if any are."""
    if y.dtype.kind not in "fO":
        return None
    try:
        missing = ~np.isfinite(y) if y.dtype.kind == "f" else (y != y) | np.equal(y, np.array(None))
    except TypeError:  # pandas.NA is neither equal nor unequal to itself.
        missing = np.array([not isinstance(label == label, bool | np.bool_) for label in y])
    return missing if missing.any() else None


def _refuse_missing(y: Labels) -> None:
    if (missing := gaps_in(y)) is not None:
        row = int(missing.argmax())
        raise DataError(
            f"y holds {y[row]} at row {row}, and NaN, None or infinity is no class. Remove such "
            "rows, or pass X as a table, where rows with no target are dropped and counted."
        )
