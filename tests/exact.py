"""A plain NumPy statement of the logistic objective, to judge fits by."""

import numpy as np
from scipy.special import softmax


def distance_from_optimum(model, X, y, weight=None, ridge=0.0):
    """The root of the Newton decrement: the distance from the optimum in standard errors."""
    X = np.asarray(X, float)
    weight = np.ones(len(y)) if weight is None else weight
    coef, scores = model.coef_, X @ model.coef_.T + model.intercept_
    chances = softmax(scores if len(coef) > 1 else np.c_[0 * scores, scores], axis=1)
    residuals = ((np.asarray(y)[:, None] == model.classes_) - chances)[:, -len(coef) :]
    chances, lines = chances[:, -len(coef) :], range(len(coef))
    design = np.c_[np.ones(len(X)), X - np.median(X, axis=0)]
    penalty = np.r_[0, np.broadcast_to(ridge, X.shape[1])]
    gradient = (residuals.T * weight) @ design - penalty * np.c_[model.intercept_, coef]

    def block(k, j):
        variance = weight * chances[:, k] * ((k == j) - chances[:, j])
        return design.T * variance @ design + (k == j) * np.diag(penalty)

    hessian = np.block([[block(k, j) for j in lines] for k in lines])
    scale = np.sqrt(np.diag(hessian))
    scaled = gradient.ravel() / scale
    step = np.linalg.lstsq(hessian / scale / scale[:, None], scaled, rcond=1e-13)[0]
    return np.sqrt(abs(scaled @ step))
