"""Draw the pictures of docs/guide. All their data is simulated, from fixed seeds.

python examples/make_guide.py docs/guide
"""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from PIL import Image
from scipy.special import expit

from oddsmith import (
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    SeparationWarning,
    plot,
)
from oddsmith.plot import style

FISH_PRIORS = {"sea bass": 0.7, "salmon": 0.3}


def sigmoid():
    z = np.linspace(-7, 7, 281)
    ax = style.axes(None, (6.4, 3.2))
    (curve,) = ax.plot(z, expit(z), **style.line(0))
    (slope,) = ax.plot(z, expit(z) * expit(-z), **style.line(1))
    style.legend(ax, [("g(z)", curve), ("Its slope, g(1 − g)", slope)], "upper left")
    style.finish(ax, "The sigmoid", x="Log-odds z", y="Probability")
    return ax.figure


def tangents():
    """Newton's method on one slope, with no intercept."""
    generator = np.random.default_rng(1)
    x = generator.normal(size=200)
    y = generator.random(200) < expit(2.5 * x)
    history = LogisticRegression(fit_intercept=False).fit(x[:, None], y).history_
    steps = history["coef"].to_numpy()[:5, 0]

    def gradient(slopes):
        return (y - expit(np.outer(slopes, x))) @ x

    grid, heights = np.linspace(-0.15, 1.2 * steps[-1], 200), gradient(steps)
    ax = style.axes(None, (6.4, 3.4))
    ax.axhline(0, color=style.INK, lw=0.8)
    (curve,) = ax.plot(grid, gradient(grid), **style.line(0))
    ax.vlines(steps, 0, heights, **style.guide())
    for count in range(len(steps) - 1):
        start, end = steps[count : count + 2]
        (tangent,) = ax.plot([start, end], [heights[count], 0], color=style.colour(1), lw=1.3)
        ax.plot(start, heights[count], "o", color=style.colour(1), ms=5)
        ax.annotate(
            f"Step {count}", (start, 0), (0, -13), textcoords="offset points", ha="center", size=9
        )
    ax.set_ylim(bottom=-0.12 * heights[0])
    style.legend(ax, [("Gradient of the log-likelihood", curve), ("Tangents", tangent)])
    style.finish(ax, "Newton's method follows tangents to the zero", x="Slope β", y="ℓ′(β)")
    return ax.figure


def solvers():
    generator = np.random.default_rng(2)
    X = generator.multivariate_normal([0, 0], [[1, 0.85], [0.85, 1]], 400)
    y = generator.random(400) < expit(X @ [2.2, -0.8])
    table = pl.DataFrame(X, ["first slope", "second slope"])
    models = {
        "Newton": LogisticRegression(),
        "Gradient ascent": LogisticRegression(solver="gradient_ascent", learning_rate=2.0),
    }
    models = {name: model.fit(table, y) for name, model in models.items()}
    left, right = style.panels(None, 2, (4.6, 3.8))
    plot.solver_paths(models, table, y, ax=left)
    plot.convergence(models, ax=right)
    return left.figure


def fish(n_rows=4000):
    generator = np.random.default_rng(3)
    is_bass = np.arange(n_rows) < FISH_PRIORS["sea bass"] * n_rows
    brightness = generator.normal(np.where(is_bass, 6.0, 4.0), 1.0)
    return pl.DataFrame({"brightness": brightness, "fish": np.where(is_bass, "sea bass", "salmon")})


def priors():
    model = GaussianDiscriminantAnalysis().fit(fish(), "fish")
    places = style.panels(None, 6, (3.2, 2.6))
    plot.bayes_rule(model, ax=places[:3])
    plot.bayes_rule(model.decide(priors={"sea bass": 0.1, "salmon": 0.9}), ax=places[3:])
    return places[0].figure


def normals():
    shapes = {
        "Standard": ([0, 0], [[1, 0], [0, 1]]),
        "Mean (1.5, 1)": ([1.5, 1], [[1, 0], [0, 1]]),
        "Variances 2.5, 0.4": ([0, 0], [[2.5, 0], [0, 0.4]]),
        "Correlation 0.8": ([0, 0], [[1, 0.8], [0.8, 1]]),
    }
    line = np.linspace(-4.5, 4.5, 120)
    grid = np.dstack(np.meshgrid(line, line))
    places = style.panels(None, 4, (2.5, 2.5), columns=4)
    for ax, (title, (mean, covariance)) in zip(places, shapes.items(), strict=True):
        gaps = grid - mean
        distance = np.sqrt(np.einsum("...i,ij,...j", gaps, np.linalg.inv(covariance), gaps))
        ax.contourf(line, line, distance, np.arange(0, 2.6, 0.5), cmap="Blues_r", alpha=0.9, vmax=3)
        ax.set(xticks=[-3, 0, 3], yticks=[-3, 0, 3])
        style.finish(ax, title)
    return places[0].figure


def covariances():
    generator = np.random.default_rng(4)
    salmon = generator.multivariate_normal([4, 70], [[0.25, 0.4], [0.4, 12]], 120)
    bass = generator.multivariate_normal([5.8, 62], [[1.6, -4], [-4, 110]], 180)
    table = pl.DataFrame(np.vstack([salmon, bass]), ["brightness", "length"])
    y = np.repeat(["salmon", "sea bass"], [120, 180])
    models = {
        "Shared covariance": GaussianDiscriminantAnalysis().fit(table, y),
        "A covariance per class": GaussianDiscriminantAnalysis(covariance="per_class").fit(
            table, y
        ),
    }
    return plot.boundaries(models, table, y, ax=style.panels(None, 2, (4.6, 3.9)))[0].figure


def thresholds():
    table = fish()
    model = LogisticRegression(event="salmon").fit(table[::2], "fish")
    rule = model.decide(costs={"salmon": 9})
    left, right = style.panels(None, 2, (4.6, 3.6))
    plot.probability(rule, table[::2], ax=left)
    left.axhline(0.5, **style.guide())
    left.annotate("Argmax: 0.5", (left.get_xlim()[1], 0.52), ha="right", size=9, color=style.MUTED)
    plot.cost(rule, table[1::2], ax=right)
    return left.figure


def normal_classes(generator, y):
    return generator.normal(size=(len(y), 8)) + 0.9 * y[:, None]


def skewed_classes(generator, y):
    """Gamma laws of one shape have long tails, and still give log-odds that are linear."""
    return generator.gamma(0.5, np.where(y[:, None], 5.0, 1.0), size=(len(y), 8))


def error_rates(simulate, sizes, repeats):
    """Sizes × repeats × (logistic, Gaussian) shares of 5,000 new rows that are put wrong."""
    generator, new_y = np.random.default_rng(5), np.arange(5000) % 2
    rates = np.empty((len(sizes), repeats, 2))
    for repeat in range(repeats):
        new_X = simulate(generator, new_y)
        for place, size in enumerate(sizes):
            y = np.arange(size) % 2
            X = simulate(generator, y)
            for kind, model in enumerate([LogisticRegression(), GaussianDiscriminantAnalysis()]):
                rates[place, repeat, kind] = np.mean(model.fit(X, y).predict(new_X) != new_y)
    return rates


def learning_curves(sizes=(40, 60, 100, 160, 300, 600), repeats=100):
    cases = {"Normal classes": normal_classes, "Skewed classes": skewed_classes}
    places = style.panels(None, 2, (4.6, 3.6))
    for ax, (title, simulate) in zip(places, cases.items(), strict=True):
        with warnings.catch_warnings(category=SeparationWarning, action="ignore"):
            rates = 100 * error_rates(simulate, sizes, repeats)
        means, reaches = rates.mean(axis=1).T, 1.96 * rates.std(axis=1, ddof=1).T / repeats**0.5
        key = []
        for kind, name in enumerate(["Logistic regression", "GDA, shared covariance"]):
            mean, reach = means[kind], reaches[kind]
            (drawn,) = ax.plot(sizes, mean, marker=style.marker(kind), ms=4, **style.line(kind))
            key.append((name, drawn))
            ax.fill_between(
                sizes, mean - reach, mean + reach, color=style.colour(kind), alpha=0.2, lw=0
            )
            print(
                f"{title}, {name}:", *(f"{n}: {m:.1f}%" for n, m in zip(sizes, mean, strict=True))
            )
        ax.set_xscale("log")
        ax.set_xticks(sizes, map(str, sizes))
        ax.minorticks_off()
        style.legend(ax, key)
        note = f"The mean of {repeats} samples, with its 95% band."
        style.finish(ax, title, note, x="Training rows", y="Errors on new rows, %")
    return places[0].figure


PICTURES = [sigmoid, tangents, solvers, priors, normals, covariances, thresholds, learning_curves]


def save(figure, path):
    """A PNG with a palette, which is a third of the size."""
    figure.savefig(path, dpi=110)
    plt.close(figure)
    with Image.open(path) as image:
        small = image.convert("RGB").quantize(255, kmeans=1, dither=Image.Dither.NONE)
    small.save(path, optimize=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where to write the pictures")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    plt.switch_backend("agg")
    for picture in PICTURES:
        save(picture(), folder / f"{picture.__name__.replace('_', '-')}.png")


if __name__ == "__main__":
    main()
