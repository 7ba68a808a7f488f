"""How many rows of each class each term marks."""

import numpy as np

from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.typedefs import Floats


def class_sums(n_classes: int, block: Block) -> Floats:
    """Classes × (1 + terms): the sums over the rows that have weight, each counted once."""
    sums, origin = np.zeros((n_classes, block.x.n_terms + 1)), np.zeros(block.x.n_terms)
    for run in runs(block, n_classes, shortest=len(origin)):
        members = run.codes == np.arange(n_classes)[:, None]
        sums += run.x.rmatvec(members * np.sign(run.weights()), origin)
    return sums
