"""A fixed point x = f(x), by Anderson's acceleration of the plain iteration.

Walker and Ni (2011), Anderson acceleration for fixed-point iterations, SIAM J. Numer. Anal.
"""

from collections.abc import Callable

import numpy as np

from oddsmith.typedefs import Floats

_MEMORY = 10


def fixed_point(
    function: Callable[[Floats], Floats | None],
    start: Floats,
    scaled: Callable[[Floats], Floats],
    tol: float,
    limit: int,
) -> tuple[Floats, bool]:
    """The function's last value, and whether the `scaled` move to it was within `tol`.

    The function gives None outside its domain, which must hold its own values.
    """
    x, values, moves, last = start, list[Floats](), list[Floats](), np.inf
    for _ in range(limit):
        value = function(x)
        move = None if value is None else scaled(value - x).ravel()
        if value is None or move is None or (len(values) > 1 and move @ move > 4 * last):
            if len(values) < 2:
                break
            x, values, moves = values[-1], values[-1:], moves[-1:]  # Take the plain step instead.
            continue
        if np.abs(move).max() <= tol:
            return value, True
        values, moves = [*values[-_MEMORY:], value], [*moves[-_MEMORY:], move]
        x, last = value, float(move @ move)
        if len(values) > 1:
            mix = np.linalg.lstsq(np.diff(moves, axis=0).T, move, rcond=1e-9)[0]
            x = value - np.tensordot(mix, np.diff(values, axis=0), 1)
    return values[-1] if values else start, False
