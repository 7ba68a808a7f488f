"""A fixed point x = f(x), by Anderson's acceleration of the plain iteration.

Walker and Ni (2011), Anderson acceleration for fixed-point iterations, SIAM J. Numer. Anal.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from oddsmith.typedefs import Floats, LinearMap

_MEMORY = 10


class Anderson:
    """The latest values of f, and the moves f(x) − x that led to them."""

    def __init__(self, memory: int = _MEMORY) -> None:
        self.values: deque[Floats] = deque(maxlen=memory + 1)
        self.moves: deque[Floats] = deque(maxlen=memory + 1)

    def next(self, value: Floats, move: Floats) -> Floats | None:
        """The mixture of the values whose move should be least, once there are two."""
        self.values.append(value)
        self.moves.append(move)
        if len(self.values) < 2:
            return None
        mix = np.linalg.lstsq(np.diff(np.array(self.moves), axis=0).T, move, rcond=1e-9)[0]
        return value - np.tensordot(mix, np.diff(np.array(self.values), axis=0), 1)

    def forget(self, *, keep: int = 0) -> None:
        while len(self.values) > keep:
            self.values.popleft()
            self.moves.popleft()


def fixed_point(
    function: Callable[[Floats], Floats | None],
    start: Floats,
    scaled: LinearMap,
    tol: float,
    limit: int,
) -> tuple[Floats, bool]:
    """The function's last value, and whether the `scaled` move to it was within `tol`.

    The function gives None outside its domain, which must hold its own values.
    """
    x, past, last = start, Anderson(), np.inf
    for _ in range(limit):
        value = function(x)
        move = None if value is None else scaled(value - x).ravel()
        if value is None or move is None or (len(past.values) > 1 and move @ move > 4 * last):
            if len(past.values) < 2:
                break
            past.forget(keep=1)
            x = past.values[-1]  # Take the plain step instead.
            continue
        if np.abs(move).max() <= tol:
            return value, True
        mixed, last = past.next(value, move), float(move @ move)
        x = value if mixed is None else mixed
    return past.values[-1] if past.values else start, False
