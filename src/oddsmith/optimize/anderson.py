"""Anderson acceleration of a fixed-point iteration x ← g(x).

Walker and Ni (2011), Anderson acceleration for fixed-point iterations, SIAM J. Numer. Anal.
"""

from collections import deque

import numpy as np

from oddsmith.typedefs import Floats

_DEPTH = 8


class Anderson:
    """Where g `ascends` some function, no move is made against it: that would find saddles too."""

    def __init__(self, *, ascends: bool) -> None:
        self._ascends = ascends
        self._images: deque[Floats] = deque(maxlen=_DEPTH + 1)
        self._residuals: deque[Floats] = deque(maxlen=_DEPTH + 1)

    def proposal(self, image: Floats, residual: Floats) -> Floats | None:
        """The next x, from g(x) and g(x) − x. None stands for g(x) itself."""
        self._images.append(image)
        self._residuals.append(residual)
        if len(self._images) < 2:
            return None
        changes = np.diff(np.array(self._residuals), axis=0)
        scale = 1 / np.maximum(np.linalg.norm(changes, axis=1), 1e-150)
        gram = changes @ changes.T * scale * scale[:, None] + 1e-10 * np.eye(len(scale))
        mix = np.linalg.solve(gram, changes @ residual * scale) * scale
        leap: Floats = mix @ np.diff(np.array(self._images), axis=0)
        return None if self._ascends and (residual - leap) @ residual <= 0 else image - leap

    def restart(self) -> None:
        self._images.clear()
        self._residuals.clear()
