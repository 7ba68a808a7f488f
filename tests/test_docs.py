"""The manual, the README and the docstrings are run, and the reference is held to the code."""

import doctest
import inspect
import re
import shlex
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import oddsmith
from oddsmith import plot
from oddsmith.cli.app import app
from oddsmith.inference.gaussian.summary import GaussianSummary
from oddsmith.inference.logistic.summary import Summary
from oddsmith.metrics.evaluation import Evaluation
from oddsmith.model_selection.compare import Comparison

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.md")])
PUBLIC = {name: getattr(oddsmith, name) for name in oddsmith.__all__} | {
    f"plot.{name}": getattr(plot, name) for name in plot.__all__
}
CALLABLES = {
    name: value
    for name, value in PUBLIC.items()
    if not (isinstance(value, type) and issubclass(value, Exception))
}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
# The examples use real data, with gaps. A fit that stops short is still an error.
pytestmark = [
    pytest.mark.filterwarnings("ignore::oddsmith.errors.DataWarning"),
    pytest.mark.filterwarnings("ignore::oddsmith.errors.SeparationWarning"),
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def read(page):
    return page.read_text(encoding="utf-8")


@each_page
@pytest.mark.usefixtures("folder")
def test_examples_run(page):
    text, namespace = read(page), {"__name__": "__main__"}
    for block in FENCED.finditer(text):
        if block[1] == "python":
            padding = "\n" * text.count("\n", 0, block.start(2))  # Tracebacks give the page's line.
            exec(compile(padding + block[2], str(page), "exec"), namespace)
        elif block[1] == "sh":
            for line in block[2].replace("\\\n", "").splitlines():
                if line.startswith("oddsmith "):
                    words = shlex.split(line, comments=True)[1:]
                    result = CliRunner().invoke(app, words, catch_exceptions=False)
                    assert result.exit_code == 0, f"{line}\n{result.output}"


def members(value):
    """A public name, and the public methods that oddsmith wrote for it."""
    yield value
    if isinstance(value, type):
        for name, member in inspect.getmembers(value, inspect.isfunction):
            if not name.startswith("_") and member.__module__.startswith("oddsmith"):
                yield member


DOCUMENTED = {
    member.__qualname__: member
    for value in (*CALLABLES.values(), Summary, GaussianSummary)
    for member in members(value)
    if ">>>" in (member.__doc__ or "")
}


@pytest.mark.parametrize("name", CALLABLES)
def test_a_public_name_has_an_example(name):
    assert ">>>" in CALLABLES[name].__doc__


@pytest.mark.parametrize("name", DOCUMENTED)
@pytest.mark.usefixtures("folder")
def test_docstring_examples_run(name):
    """They may assume NumPy, Polars, `plot` and the public names."""
    namespace = PUBLIC | {"np": np, "pl": pl, "plot": plot}
    test = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, namespace, name, None, 0)
    assert doctest.DocTestRunner(verbose=False).run(test).failed == 0


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", read(page)))
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        path, _, anchor = unquote(target).partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), f"{path.name}#{anchor}"


def test_the_index_lists_every_page():
    listed = {path for path, _ in links(ROOT / "docs/README.md")} | {ROOT / "docs/README.md"}
    assert set(ROOT.glob("docs/**/*.md")) <= listed


def spelled(name, function):
    """A signature as the reference writes it: no types, no `self`, and double quotes."""
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    return name + str(inspect.Signature(bare)).replace("'", '"')


@pytest.fixture(scope="module")
def reference():
    return " ".join(read(ROOT / "docs/api.md").split())


def test_the_reference_has_every_name_and_signature(reference):
    wanted = [spelled(n, PUBLIC[n]) if n in CALLABLES else n for n in PUBLIC]
    assert [entry for entry in wanted if f"`{entry}`" not in reference] == []


@pytest.mark.parametrize(
    "kind",
    [*(value for value in CALLABLES.values() if hasattr(value, "fit")), Summary],
    ids=lambda kind: kind.__name__,
)
def test_the_reference_has_every_method_and_attribute(kind, reference):
    methods = list(members(kind))[1:]
    wanted = [spelled(method.__name__, method) for method in methods]
    wanted += [name for name in dir(kind) if name.endswith("_") and not name.startswith("_")]
    assert [entry for entry in wanted if f"`{entry}`" not in reference] == []


def test_the_reference_has_no_name_that_is_gone():
    headings = re.findall(r"^### (\w+)$", read(ROOT / "docs/api.md"), re.MULTILINE)
    assert set(headings) <= set(PUBLIC)


def test_the_command_page_has_every_option():
    page, commands = read(ROOT / "docs/command.md"), get_command(app).commands.values()
    options = {name for command in commands for p in command.params for name in p.opts}
    assert [option for option in options if option[0] == "-" and option not in page] == []


PUBLIC_FUNCTIONS = {
    member.__qualname__: member
    for value in (*CALLABLES.values(), Summary, GaussianSummary, Evaluation, Comparison)
    for member in members(value)
    if inspect.isfunction(member)
}


@pytest.mark.parametrize("name", PUBLIC_FUNCTIONS)
def test_a_public_function_documents_and_types_its_parameters_and_result(name):
    signature, text = inspect.signature(PUBLIC_FUNCTIONS[name]), PUBLIC_FUNCTIONS[name].__doc__
    described = text.partition("Parameters\n")[2].partition("Returns\n")[0]
    names = [each for each in signature.parameters if each != "self"]
    assert [each for each in names if not re.search(rf"\b{each}\b", described)] == []
    assert "Returns\n" in text or signature.return_annotation is None
    assert Any not in [p.annotation for p in signature.parameters.values()]
