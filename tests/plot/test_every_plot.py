"""What holds for all plots, tried on names that are hard to draw."""

import io
import subprocess
import sys
import warnings
from types import SimpleNamespace

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.axes import Axes
from matplotlib.text import Text
from pictured import CLASSES, DOLLARS, KOREAN, LEVELS, SCRIPT, TARGET, awkward

from oddsmith import (
    AdditiveLogisticRegression,
    DataWarning,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    compare,
    evaluate,
    logistic_path,
    monitor,
    plot,
    validate,
)
from oddsmith.plot import text

# For each plot: its arguments, and text that it must show as it is.
PLOTS = {
    "bayes_rule": (lambda m: ([m.lda], {"column": DOLLARS}), [DOLLARS, CLASSES[1]]),
    "boundaries": (lambda m: ([{"_a $b$": m.lda, "c": m.fit}, m.table], {}), ["_a $b$", SCRIPT]),
    "boundary": (lambda m: ([m.fit, m.table], {"columns": ["when", 1]}), [DOLLARS, *CLASSES]),
    "calibration": (lambda m: ([{"_a $b$": m.fit}, m.table], {}), ["_a $b$"]),
    "calibration_curve": (lambda m: ([m.fit, m.table], {}), [CLASSES[1]]),
    "comparison": (lambda m: ([m.comparison], {}), ["_a $b$"]),
    "confusion": (lambda m: ([m.fit.decide(abstain_cost=0.2), m.table], {}), CLASSES),
    "contributions": (lambda m: ([m.fit, m.table[0]], {}), [DOLLARS, KOREAN]),
    "convergence": (lambda m: ([{"_a $b$": m.fit}], {}), ["_a $b$"]),
    "cost": (lambda m: ([m.comparison], {}), ["_a $b$"]),
    "discriminants": (lambda m: ([m.lda, m.table], {}), CLASSES),
    "gains": (lambda m: ([m.comparison], {}), ["_a $b$"]),
    "ks": (lambda m: ([m.fit, m.table], {}), [CLASSES[1]]),
    "net_benefit": (lambda m: ([m.comparison], {}), ["_a $b$"]),
    "normality": (lambda m: ([m.lda, m.table], {}), CLASSES),
    "odds_curve": (lambda m: ([m.fit.summary(m.table), DOLLARS], {}), [DOLLARS]),
    "odds_ratios": (lambda m: ([m.fit, m.table], {}), [SCRIPT, DOLLARS]),
    "penalty_path": (lambda m: ([m.path], {"C": 0.1}), [DOLLARS]),
    "precision_recall": (lambda m: ([m.comparison], {}), ["_a $b$"]),
    "probability": (lambda m: ([m.fit, m.table], {"column": KOREAN}), [KOREAN, *LEVELS]),
    "roc": (lambda m: ([m.fit, m.table], {}), [CLASSES[1]]),
    "segments": (lambda m: ([evaluate(m.fit, m.table, by=KOREAN)], {}), [KOREAN, *LEVELS]),
    "shapes": (lambda m: ([m.additive], {}), [DOLLARS, KOREAN, *LEVELS]),
    "shifts": (lambda m: ([monitor(m.fit, m.table)], {}), [DOLLARS, KOREAN]),
    "solver_paths": (lambda m: ([m.fit, m.table], {}), [SCRIPT, DOLLARS]),
    "validation": (lambda m: ([m.validation], {}), ["Corrected"]),
}


@pytest.fixture(scope="module")
def made():
    table = awkward()
    with pytest.warns(DataWarning, match="dates"):
        return SimpleNamespace(
            table=table,
            fit=LogisticRegression().fit(table, TARGET),
            lda=GaussianDiscriminantAnalysis().fit(table, TARGET),
            additive=AdditiveLogisticRegression(interactions=[(DOLLARS, KOREAN)]).fit(
                table, TARGET
            ),
            validation=validate(LogisticRegression(), table, TARGET, resamples=3),
            path=logistic_path(table, TARGET, Cs=10),
            comparison=compare(table, TARGET, models={"_a $b$": "lda", "나": "logistic"}, cv=2),
        )


def draw(name, made, **more):
    arguments, options = PLOTS[name][0](made)
    return getattr(plot, name)(*arguments, **options, **more)


def test_every_plot_is_tried():
    assert sorted(PLOTS) == plot.__all__


@pytest.mark.parametrize("name", PLOTS)
def test_text_stays_text_and_fits_and_settings_stay(name, made):
    before = dict(mpl.rcParams)
    with warnings.catch_warnings(action="error"):
        figure = np.ravel(draw(name, made))[0].figure
        figure.savefig(io.BytesIO(), format="png")
    assert dict(mpl.rcParams) == before
    texts = [each for each in figure.findobj(Text) if each.get_text()]
    for wanted in PLOTS[name][1]:
        found = [each for each in texts if wanted in each.get_text()]
        assert found, wanted
        assert not any(each.get_parse_math() for each in found)
    frame = figure.bbox.padded(1)
    for ax in figure.axes:
        labels = [ax.xaxis.label, ax.yaxis.label, *ax.texts, *ax.findobj(_is_title)]
        for label in filter(Text.get_text, labels):
            assert all(frame.contains(*corner) for corner in label.get_window_extent().corners())


def _is_title(artist):
    return isinstance(artist, Text) and artist.get_text() and artist.get_size() == 11


@pytest.mark.parametrize("name", PLOTS)
def test_it_draws_on_the_given_axes(name, made):
    figure, ax = plt.subplots()
    drawn = draw(name, made, ax=ax)
    assert plt.get_fignums() == [figure.number]
    if isinstance(drawn, Axes):
        assert drawn is ax
    assert all(each.has_data() and each.figure is figure for each in np.ravel(drawn))


def test_a_script_that_no_font_has_gives_no_warning(made, monkeypatch):
    pytest.importorskip("matplotlib", "3.11")  # Earlier ones have no font of last resort.
    monkeypatch.setattr(text, "_fonts", list)
    monkeypatch.setattr(text, "_font_with", text._font_with.__wrapped__)
    with warnings.catch_warnings(action="error"):
        (ax := draw("probability", made)).figure.savefig(io.BytesIO(), format="png")
    assert KOREAN in ax.get_title("left")


def test_long_names_are_wrapped_and_stay_distinct():
    assert text.short("marital-status[Never-married]", 20) == "marital-status\n[Never-married]"
    start, end = "Answer to the survey's question on " * 3, " as asked at the first visit" * 3
    names = [start + word + end for word in ("sleep", "diet", "smoking")]
    assert len({text.short(name, 14) for name in names}) == 3
    labels = text.distinct(names, 20)
    assert all(word in label for word, label in zip(("sleep", "diet"), labels, strict=False))
    assert max(len(line) for label in labels for line in label.splitlines()) <= 22
    assert text.short("a\nb\x00") == "a\\nb\\x00"


def test_many_long_class_names_keep_what_sets_them_apart():
    kinds = ["bottle", "lamp", "window", "windscreen"]
    names = [f"Fragment of glass from a {kind} as classed by the laboratory" for kind in kinds]
    assert text.crowded(names, 16) == [f"…{kind}…" for kind in kinds]
    labels = text.crowded([*names, "other"], 16)
    assert len(set(labels)) == 5
    assert max(label.count("\n") for label in labels) == 1


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['matplotlib'] = None; import oddsmith.plot"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "MissingExtraError" in done.stderr
    assert '".[plot]"' in done.stderr
