"""What the fits inside a resampling warned of, to be told once."""

from collections.abc import Iterable, Iterator

from oddsmith.errors import OddsmithWarning


def first_of_each_kind(
    by_fold: Iterable[Iterable[OddsmithWarning]],
) -> Iterator[tuple[OddsmithWarning, int]]:
    """With the number of folds that gave its kind."""
    found: dict[type, dict[int, OddsmithWarning]] = {}
    for index, notices in enumerate(by_fold):
        for notice in notices:
            found.setdefault(type(notice), {}).setdefault(index, notice)
    return ((next(iter(given.values())), len(given)) for given in found.values())
