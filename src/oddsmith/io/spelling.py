"""How text is compared and dates are ordered. A schema needs this, and must not load Polars."""

from typing import Literal, TypeAlias

OUTER_SPACES = " \t\r\n\xa0"
TRUTH_PAIRS = (("false", "true"), ("0", "1"), ("f", "t"), ("no", "yes"), ("n", "y"))
_TRUTHS = {word: bool(at) for pair in TRUTH_PAIRS for at, word in enumerate(pair)}

DateOrder: TypeAlias = Literal["dmy", "mdy"]


def fold(text: str) -> str:
    """The form in which spellings are compared. Text that folds to nothing is a missing value."""
    return text.strip(OUTER_SPACES).lower()


def truth_of(text: str) -> bool | None:
    """What a spelling of a boolean means."""
    return _TRUTHS.get(fold(text))
