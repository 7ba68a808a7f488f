"""Simulated tables for the plots and the report, and a way to read the report back."""

import datetime
import json
from html.parser import HTMLParser

import numpy as np
import polars as pl

SCRIPT = "<script>alert(1)</script>"
DOLLARS = "$a^b$ \\frac{"
KOREAN = '_나이 "q"'
LEVELS = ["_서울", "$x_$", "<b>'부산'</b>"]
TARGET = "결과`s &amp;"
CLASSES = ["</svg><script>", "_예 $1 $2"]


def loans(n_rows=600, seed=0):
    generator = np.random.default_rng(seed)
    income, age = generator.normal(50_000, 15_000, n_rows), generator.normal(40, 10, n_rows)
    home = generator.choice(["own", "rent", "shared"], n_rows, p=[0.5, 0.3, 0.2])
    score = -1 - (income - 50_000) / 10_000 + 0.03 * (age - 40) + 0.8 * (home == "rent")
    status = np.where(generator.logistic(size=n_rows) < score, "late", "good")
    return pl.DataFrame({"income": income, "age": age, "home": home, "status": status})


def awkward(n_rows=400):
    """Names, levels and classes that are markup, mathematics or outside the default font."""
    generator = np.random.default_rng(0)
    first, second = generator.normal(size=(2, n_rows))
    days = generator.integers(0, 500, n_rows).tolist()
    is_event = generator.logistic(size=n_rows) < 2 * first + second
    columns = {
        SCRIPT: first,
        DOLLARS: second,
        KOREAN: generator.choice(LEVELS, n_rows),
        "when": [datetime.date(2023, 1, 1) + datetime.timedelta(day) for day in days],
        TARGET: np.where(is_event, *CLASSES[::-1]),
    }
    return pl.DataFrame(columns)


class Document(HTMLParser):
    """A report's text, its tags, and the addresses that it refers to."""

    def __init__(self, path):
        super().__init__()
        self.pieces, self.tags, self.addresses, self.ids = [], [], [], []
        self.alts, self.stops = [], []
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)
        self.text = "".join(self.pieces)
        self.findings = self.text.partition("Findings")[2].partition("The figures hold only")[0]

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.addresses += [value for name, value in attrs if name.endswith(("href", "src"))]
        self.ids += [value for name, value in attrs if name == "id"]
        if ("role", "img") in attrs:
            self.alts.append(dict(attrs)["aria-label"])
        self.stops += json.loads(dict(attrs).get("data-stops", "[]"))

    def handle_data(self, data):
        self.pieces.append(data)
