"""From scores to posteriors: the sigmoid of log-odds, or the softmax of a score for each class."""

import math

import numpy as np

from oddsmith.kernels import logit
from oddsmith.kernels.few_rows import are_few
from oddsmith.typedefs import Floats

_SIGNS = np.array([[1.0, -1.0]])


def write_probabilities(scores: Floats, out: Floats) -> bool:
    """Fill the rows × classes `out`, using up `scores`; tell whether every row could be scored."""
    if scores.size == 1:  # For one row, NumPy's calls cost more than its work.
        odds = math.exp(-abs(score := scores.item()))
        out[0, int(score > 0)], out[0, int(not score > 0)] = 1 / (1 + odds), odds / (1 + odds)
        return math.isfinite(score)
    if len(scores) == 1 and are_few(len(out), 1):
        np.reciprocal(np.exp(scores.T.dot(_SIGNS)) + 1, out)
        return bool(np.isfinite(scores).all())
    if len(scores) == 1:
        return logit.binary_probabilities(scores[0], out.reshape(-1))
    scored = bool(np.isfinite(_softmax(scores)).all()) and bool(np.isfinite(scores.sum()))
    out[:] = scores.T
    return scored


@np.errstate(over="ignore", invalid="ignore")
def probabilities(scores: Floats) -> Floats:
    """Rows × classes probabilities."""
    out = np.empty((scores.shape[1], max(len(scores), 2)))
    write_probabilities(np.array(scores, np.float64, order="C"), out)
    return out


def log_probabilities(scores: Floats) -> Floats:
    """Rows × classes log probabilities, which stay finite where the probabilities underflow."""
    if len(scores) == 1:
        odds, out = scores[0], np.empty((scores.shape[1], 2))
        likelier = -np.log1p(np.exp(-np.abs(odds)))  # Several times as fast as logaddexp.
        out[:, 0], out[:, 1] = likelier - np.maximum(odds, 0), likelier + np.minimum(odds, 0)
        return out
    shifted = scores - scores.max(axis=0)
    return np.ascontiguousarray((shifted - _softmax(shifted.copy())).T)


def _softmax(scores: Floats) -> Floats:
    """Overwrite classes × rows `scores` with probabilities; return the log normalisers."""
    if not are_few(scores.shape[1], len(scores)):
        return logit.softmax(scores)
    top = scores.max(axis=0)
    total = np.exp(scores - top, out=scores).sum(axis=0)
    scores /= total
    return np.asarray(top + np.log(total))
