"""Fits a lasso path with adelie, for `workloads/penalties.py`.

adelie needs NumPy 1, so it runs in an environment of its own. This script loads the data from the
folder that it is given, and fits once for each line on standard input.
"""

import sys
from pathlib import Path

import adelie
import numpy as np

folder = Path(sys.argv[1])
X, y, lambdas = (np.load(folder / f"{name}.npy") for name in ("X", "y", "lambdas"))
for line in sys.stdin:
    state = adelie.grpnet(
        np.asfortranarray(X),
        adelie.glm.binomial(y),
        lmda_path=lambdas,
        early_exit=False,
        progress_bar=False,
        tol=float(line),
    )
    np.save(folder / "coefs.npy", np.c_[state.intercepts, state.betas.toarray()])
    print(flush=True)
