"""Simulated data that mixes what real columns do, with plain references to judge fits on it."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize
from scipy.special import softmax

from oddsmith import LogisticRegression, OddsmithWarning

TRAITS = ("sharp", "codes", "shared codes", "tails", "rare level", "times", "weights", "units")


@dataclass
class Case:
    """`X` is what the user has. `plain` spans the same terms, without their near-collinearity."""

    X: np.ndarray
    plain: np.ndarray
    mixing: np.ndarray  # X = plain·mixing
    y: np.ndarray
    weight: np.ndarray
    traits: tuple
    options: dict

    @property
    def given_weight(self):
        return self.weight if "weights" in self.traits else None

    def with_options(self, **options):
        return replace(self, options=options)

    def among(self, rows):
        fields = ("X", "plain", "y", "weight")
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})


def awkward_case(seed, n_rows=None):
    """From 19,000 rows on, fits start on samples."""
    draw = np.random.default_rng(seed)
    n_rows = n_rows or int(
        draw.choice([60, 400, 3000, 20_000, 40_000], p=[0.15, 0.25, 0.25, 0.3, 0.05])
    )
    n_terms = int(draw.integers(10, 13) if n_rows > 10_000 else draw.integers(6, 11))
    n_classes = int(draw.choice([2, 3, 5, 12], p=[0.65, 0.2, 0.1, 0.05]))
    n_classes = min(n_classes, n_rows // 20)
    traits = tuple(trait for trait in TRAITS if draw.random() < 0.35)
    plain, mixing = draw.normal(size=(n_rows, n_terms)), np.eye(n_terms)
    slopes = draw.normal(size=(n_terms, n_classes)) * draw.choice([0.02, 0.5])
    slopes[0] = np.linspace(0, 1, n_classes)
    if "tails" in traits:
        plain[:, 1] = (
            draw.standard_cauchy(n_rows) if draw.random() < 0.5 else np.exp(3 * plain[:, 1])
        )
        slopes[1] *= draw.choice([0, 0.1, 1])
    if "rare level" in traits:
        plain[:, 2] = draw.permutation(n_rows) < draw.integers(1, 4 * n_classes)
    noise = draw.choice([0, 0.002, 0.02, 0.1]) if "sharp" in traits else 1.0
    intercepts = draw.normal(size=n_classes) * draw.choice([0.05, 0.7])
    y = (intercepts + plain @ slopes + noise * draw.gumbel(size=(n_rows, n_classes))).argmax(axis=1)
    y = np.unique(y, return_inverse=True)[1]
    y[0] = y[0] if y.any() else 1
    if "codes" in traits:
        among = np.flatnonzero(y == y.max()) if draw.random() < 0.7 else np.arange(n_rows)
        code = draw.choice([99, 999, -999, 999_999, 999_999_999])
        plain[among[: draw.integers(1, 12)], draw.choice([0, 0, 3])] = code
    if "shared codes" in traits and "times" not in traits:
        plain[:, 4:6] = plain[:, 4:6].round()
        plain[draw.integers(n_rows, size=draw.integers(1, 20)), 4:6] = (
            draw.choice([999, 99_999_999]),
            0,
        )
        mixing[4, 5] = 1
    if "times" in traits:  # Start and end, where the duration counts.
        plain[:, 4] = draw.integers(1_600_000_000, 1_760_000_000, n_rows)
        plain[:, 5], mixing[4, 5] = (20 + 6 * plain[:, 5]).round(), 1
    if "units" in traits:
        mixing *= 2.0 ** draw.integers(-20, 20, n_terms)
    weight = np.ones(n_rows)
    if "weights" in traits:
        weight = draw.lognormal(0, draw.choice([1, 3]), n_rows) * 10.0 ** draw.integers(-3, 4)
    options = [
        {},
        {},
        {},
        {"C": 1.0},
        {"C": 1e4},
        {"C": 0.1, "l1_ratio": 1.0},
        {"C": 1.0, "l1_ratio": 0.5},
    ]
    return Case(plain @ mixing, plain, mixing, y, weight, traits, options[draw.integers(7)])


def verdict(case, fit=None):
    """What is amiss with the fit, or "right". `fit(model)` may feed it the rows in another way."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OddsmithWarning)
        model = LogisticRegression(**case.options)
        model = fit(model) if fit else model.fit(case.X, case.y, case.given_weight)
    if "C" not in case.options and bool(model.separated_terms_) != is_separated(case):
        return "separation invented" if model.separated_terms_ else "separation missed"
    if model.aliased_terms_ and is_full_rank(case):
        return "aliasing invented"
    if not model.converged_:
        return "unconverged"
    if model.model_.fit.method == "limit":
        return limit_verdict(case, all_lines(model.intercept_, model.coef_))
    if model.separated_terms_:
        return "right"
    share = 1e-7 if "l1_ratio" in case.options else 1e-11
    return optimum_verdict(case, all_lines(model.intercept_, model.coef_), share)


def optimum_verdict(case, coef, share):
    """Right is within 0.001 standard errors of the optimum, plus this share of the objective."""
    objective = Penalised(case)
    start = objective.centred(coef)
    value, best = (
        objective.value(at.astype(np.longdouble)) for at in (start, objective.climb(start))
    )
    allowed = 5e-7 * case.weight.mean() + share * abs(best)
    return "right" if best - value <= allowed else f"wrong by {best - value:.3g}"


def limit_verdict(case, coef):
    """Right is where climbing the likelihood for ever moves no margin that stays finite."""
    objective = Penalised(case.with_options())
    start = objective.centred(coef)
    reached = objective.climb(start, least_gain=1e-8 * case.weight.mean())
    chances, moves = softmax(objective.columns @ reached.T, axis=1), (reached - start)
    moves = objective.columns @ moves.T
    moves -= moves[np.arange(len(moves)), case.y][:, None]
    own = chances[np.arange(len(moves)), case.y][:, None]
    distance = case.weight @ (own * chances * moves**2 * (np.abs(moves) < 1)).sum(axis=1)
    return "right" if distance <= 1e-5 * case.weight.mean() else f"limit wrong by {distance:.3g}"


def separated_case(seed, n_rows=None):
    """An awkward case with no penalty, in which a level, a sum of columns or a class lies apart."""
    draw = np.random.default_rng([seed, 1])
    case = awkward_case(
        seed, n_rows or int(draw.choice([150, 600, 3000, 20_000], p=[0.2, 0.4, 0.3, 0.1]))
    )
    plain, y, kind = case.plain.copy(), case.y.copy(), draw.integers(3)
    rows = draw.permutation(np.flatnonzero(y == draw.choice(y)))[: draw.integers(1, 30)]
    plain[:, 2] = 0
    plain[rows, 2] = draw.exponential(size=len(rows)) if kind else 1
    mixing = case.mixing.copy()
    if kind == 1:
        mixing[3, 2] = mixing[2, 2]
        plain[:, 2:4] = (plain[:, 2:4] * 64).round() / 64
        plain[rows, 2] += 1
    if kind == 2:
        plain[:, 2] = draw.normal(size=len(y))
        y[plain[:, 2] > 1.5] = y.max() + 1
        y = np.unique(y, return_inverse=True)[1]
    traits = tuple(trait for trait in case.traits if trait != "rare level")
    return Case(plain @ mixing, plain, mixing, y, case.weight, traits, {})


def all_lines(intercept, slopes):
    """Classes × (1 + terms) coefficients."""
    coef = np.c_[intercept, slopes]
    return coef if len(coef) > 1 else np.r_[0 * coef, coef]


def log_likelihood(scores, y, weight):
    scores = scores - scores.max(axis=1, keepdims=True)
    return weight @ (scores[np.arange(len(y)), y] - np.log(np.exp(scores).sum(axis=1)))


def residuals(chances, y):
    """y − p. Summing the rivals' chances keeps the digits of 1 − p."""
    own = np.eye(chances.shape[1])[y]
    rivals = chances * (1 - own)
    return own * rivals.sum(axis=1, keepdims=True) - rivals


def plain_design(case):
    """The plain columns about their medians and in units of their typical size; and the matrix that
    takes coefficients on them to those on X."""
    centre = np.median(case.plain, axis=0)
    scale = np.median(np.abs(case.plain - centre), axis=0)
    scale[scale == 0] = 1
    to_data = np.eye(len(scale) + 1)
    to_data[1:, 1:], to_data[1:, 0] = np.linalg.inv(case.mixing).T / scale[:, None], -centre / scale
    return np.c_[np.ones(len(case.y)), (case.plain - centre) / scale], to_data


def is_full_rank(case):
    design = plain_design(case)[0]
    design /= np.abs(design).max(axis=1, keepdims=True)
    return np.linalg.matrix_rank(design, tol=1e-6) == design.shape[1]


def is_separated(case):
    """Whether some direction raises a margin and lowers none, by linear programmes on the pairs of
    a row and a rival class that are found to matter."""
    design, y = plain_design(case)[0], case.y
    if "rare level" in case.traits and set(y[case.plain[:, 2] > 0]) != set(y):
        return True  # A code in the level's rows would hide this from the programme.
    design /= np.abs(design).max(axis=1, keepdims=True)
    lines, rows = np.eye(y.max() + 1), np.arange(len(y))
    total = ((len(lines) * lines[y] - 1).T @ design)[1:].ravel()
    n_pairs = len(y) * len(lines)
    held = np.random.default_rng(0).random((len(y), len(lines))) < 3 * len(total) / n_pairs
    while True:
        row, rival = np.nonzero(held)
        signs = (lines[y[row]] - lines[rival])[:, 1:]
        pairs = (signs[:, :, None] * design[row, None]).reshape(len(row), -1)
        for method, tolerance in (("highs", 1e-10), ("highs", 1e-9), ("highs-ipm", 1e-9)):
            strict, zeros = {"primal_feasibility_tolerance": tolerance}, np.zeros(len(row))
            best = optimize.linprog(
                -total, -pairs, zeros, bounds=(-1, 1), method=method, options=strict
            )
            if best.x is not None:  # HiGHS may give up.
                break
        scores = design @ np.r_[np.zeros(design.shape[1]), best.x].reshape(len(lines), -1).T
        margins = scores[rows, y][:, None] - scores
        missed = np.where(held, 0, margins)
        if missed.min() > -1e-9:
            return margins.max() > 1e-5
        held |= missed <= min(np.sort(missed, axis=None)[2 * len(total)], -1e-9)


class Penalised:
    """The objective under a case's options, of coefficients on the columns about their medians."""

    def __init__(self, case):
        self.y, self.weight, self.middle = case.y, case.weight, np.median(case.X, axis=0)
        self.columns = np.c_[np.ones(len(case.y)), case.X - self.middle]
        design, self.basis = plain_design(case)  # From plain coefficients to these.
        self.basis[1:, 0] = design[0, 1:] - self.columns[0, 1:] @ self.basis[1:, 1:].T
        scale = np.ones(len(self.middle))
        if case.options.get("standardize"):
            variance = np.cov(self.columns[:, 1:].T, aweights=case.weight, ddof=0).diagonal()
            scale = np.sqrt(np.where(variance > 0, variance, 1))
        C, ratio = case.options.get("C", np.inf), case.options.get("l1_ratio", 0)
        self.l1, self.ridge = np.r_[0, ratio / C * scale], np.r_[0, (1 - ratio) / C * scale**2]

    def centred(self, coef):
        intercepts = coef[:, 0] + coef[:, 1:] @ self.middle.astype(np.longdouble)
        return np.c_[intercepts, coef[:, 1:]].astype(float)

    def value(self, coef):
        penalty = (self.l1 * np.abs(coef) + self.ridge * coef**2 / 2).sum()
        return float(log_likelihood(self.columns @ coef.T, self.y, self.weight) - penalty)

    def climb(self, coef, least_gain=-np.inf):
        """Newton's method. Under an L1 penalty a slope stops at zero, and leaves it where its
        gradient says."""
        best, idle = self.value(coef), 0
        for _ in range(150):
            step, signs = self._step(coef)
            if np.ptp(self.columns @ step.T, axis=1).max() < 1e-6:
                break
            for length in 0.5 ** np.arange(30):
                trial = coef + length * step
                trial[(trial * signs < 0) & (self.l1 > 0)] = 0
                if (reached := self.value(trial)) >= best - 1e-13 * abs(best):
                    break
            else:
                break
            if reached - best < least_gain:  # Where there is no maximum.
                return trial
            idle = 0 if reached > best + 1e-12 * abs(best) else idle + 1
            coef, best = trial, max(best, reached)
            if idle > 25:  # A far-out row can hold back this many steps.
                break
        return coef

    def _step(self, coef):
        """Newton's step, and the side of zero that each coefficient keeps to."""
        chances = softmax(self.columns @ coef.T, axis=1)
        gradient = residuals(chances, self.y).T * self.weight @ self.columns - self.ridge * coef
        signs = np.where(coef, np.sign(coef), np.sign(gradient))
        free = (coef != 0) | (np.abs(gradient) > self.l1)
        free[0] &= len(coef) > 2
        moves = np.array([self.basis if line.all() else np.diag(line * 1.0) for line in free])
        slope = np.vecdot(moves, (gradient - self.l1 * signs)[:, None]).ravel()
        hessian = self._hessian(chances, moves)
        scale = np.sqrt(hessian.diagonal()) + 1e-30
        solved = np.linalg.lstsq(hessian / scale / scale[:, None], slope / scale, rcond=1e-14)[0]
        return ((solved / scale).reshape(len(coef), 1, -1) @ moves)[:, 0], signs

    def _hessian(self, chances, moves):
        columns = self.columns @ moves.mT

        def block(k, j):
            other = np.delete(chances, k, axis=1).sum(axis=1) if k == j else -chances[:, j]
            gram = columns[k].T * (self.weight * chances[:, k] * other) @ columns[j]
            return gram + (k == j) * (moves[k] * self.ridge) @ moves[k].T

        return np.block([[block(k, j) for j in range(len(moves))] for k in range(len(moves))])
