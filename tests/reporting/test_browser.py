"""The report in real browsers: its layout, its policy, and the numbers of its threshold control."""

import json
import os
import queue
import re
import shutil
import signal
import subprocess
import threading
import warnings
from contextlib import suppress
from decimal import Decimal
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import polars as pl
import pytest
from pictured import CLASSES, TARGET, awkward

from oddsmith import LogisticRegression, evaluate, report

PRIORS, MISS = {CLASSES[1]: 0.15}, 4.5

# A frame can be as narrow as a phone, which a headless window cannot. The last runs no script.
HOST = """<!DOCTYPE html><meta charset="utf-8">
<iframe src="report.html" width="360" height="740"></iframe>
<iframe src="report.html" width="1200" height="800"></iframe>
<iframe src="report.html" width="360" sandbox="allow-same-origin"></iframe>
<script>
const crosses = (a, b) => a.left < b.right - 2 && b.left < a.right - 2
  && a.top < b.bottom - 2 && b.top < a.bottom - 2;
// The letters' own box. A browser's is as tall as the line of any font that it falls back on.
const letters = text => {
  const {x, width} = text.getBBox(), em = parseFloat(text.style.fontSize);
  const base = text.getStartPositionOfChar(0).y, place = text.getScreenCTM();
  const [a, b] = [[x, base - 0.85 * em], [x + width, base + 0.25 * em]]
    .map(corner => new DOMPoint(...corner).matrixTransform(place));
  return new DOMRect(a.x, a.y, b.x - a.x, b.y - a.y);
};
const layout = page => {
  const cut = [], overlapping = [], sizes = [];
  for (const svg of page.querySelectorAll("svg")) {
    const frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll("text")].map(t => [t, letters(t)]);
    const level = texts.filter(([text]) => Math.abs(text.getCTM().b) < 0.01);
    for (const [text, box] of texts) {
      sizes.push(parseFloat(text.style.fontSize) * frame.width / svg.viewBox.baseVal.width);
      if (box.left < frame.left - 1 || box.right > frame.right + 1
        || box.top < frame.top - 2 || box.bottom > frame.bottom + 2) cut.push(text.textContent);
    }
    for (const [text, box] of level)
      if (level.some(([other, place]) => other !== text && crosses(box, place)))
        overlapping.push(text.textContent);
  }
  const root = page.documentElement;
  return {
    cut, overlapping, smallest: Math.min(...sizes), figures: page.querySelectorAll("svg").length,
    sideways: root.scrollWidth - root.clientWidth,
    fetched: page.defaultView.performance.getEntriesByType("resource").length,
    heading: page.querySelector("h1").textContent,
    fold: page.querySelector(".tiles").getBoundingClientRect().bottom,
  };
};
const work = page => {
  const slider = page.querySelector("input"), moved = [];
  const read = () => [...page.querySelectorAll("output, .tiles p")].map(each => each.textContent);
  const first = read();
  for (let at = 0; at <= slider.max; at++) {
    slider.value = at;
    slider.dispatchEvent(new Event("input"));
    moved.push(read());
  }
  page.querySelector("button").click();
  const foreign = page.createElement("script");
  foreign.textContent = "document.title = 'ran'";
  page.body.append(foreign);
  return {
    first, moved, reset: read(), title: page.title, slider: slider.offsetWidth,
    fixed: page.querySelector(".fixed").offsetHeight,
  };
};
onload = () => {
  const pages = [...document.querySelectorAll("iframe")].map(frame => frame.contentDocument);
  const body = JSON.stringify(pages.map(page => ({...layout(page), ...work(page)})));
  fetch("measured", {method: "POST", body});
};
</script>"""

CHROMIUM = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
FIREFOX = {
    "network.proxy.type": 1,
    "network.proxy.http": "127.0.0.1",
    "network.proxy.ssl": "127.0.0.1",
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}


class Handler(SimpleHTTPRequestHandler):
    """It is the browser's proxy too, so that nothing that a browser asks for leaves the machine."""

    def do_POST(self):
        if self.path == "/measured":
            self.server.results.put(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def chromium(profile, port):
    flags = [*CHROMIUM.split(), f"--user-data-dir={profile}", f"--proxy-server=127.0.0.1:{port}"]
    return flags + ["--no-sandbox"] * (os.geteuid() == 0)  # It does not start as root otherwise.


def firefox(profile, port):
    settings = FIREFOX | {"network.proxy.http_port": port, "network.proxy.ssl_port": port}
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in settings.items())
    (profile / "user.js").write_text("\n".join(lines))
    return ["--headless", "--no-remote", "--profile", str(profile)]


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """A report with weights, priors and costs on awkward names, and its model and rows."""
    table, folder = awkward().drop("when"), tmp_path_factory.mktemp("report")
    model = LogisticRegression().fit(table, TARGET)
    new = awkward(700).drop("when")[400:].with_columns(n=pl.int_range(pl.len()) % 4 + 1)
    rule = model.decide(costs={CLASSES[1]: MISS}, priors=PRIORS)
    with warnings.catch_warnings(action="error"):
        report(rule, new, TARGET, folder / "report.html", sample_weight="n")
    (folder / "host.html").write_text(HOST, encoding="utf-8")
    return folder, model, rule, new


def measured(program, options, folder, profile):
    """What the host page finds on a phone, on a desktop, and with scripts off."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.results, port = queue.Queue(), server.server_port
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [program, *options(profile, port), f"http://127.0.0.1:{port}/host.html"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        env = os.environ | {"HOME": str(profile)}
        with subprocess.Popen(command, env=env, start_new_session=True, **quiet) as browser:
            try:
                return json.loads(server.results.get(timeout=180))
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(browser.pid, signal.SIGKILL)
                server.shutdown()


def assert_shows(texts, evaluation):
    """Each figure is the evaluation's, to the last digit shown."""
    (passes, alarms), (misses, hits) = evaluation.confusion[:, 1:].rows()
    total, cost = passes + alarms + misses + hits, alarms + MISS * misses
    expected = {
        1: [hits + alarms],
        2: [100 * (hits + alarms) / total, hits, alarms],
        3: [passes + misses],
        4: [100 * (passes + misses) / total, passes, misses],
        5: [100 * hits / (hits + misses)],
        7: [cost],
        8: [cost / total],
    }
    for at, values in expected.items():
        figures = re.findall(r"\d+(?:\.\d+)?", texts[at].replace(",", ""))[: len(values)]
        for figure, value in zip(map(Decimal, figures), values, strict=True):
            assert abs(float(figure) - value) <= 0.5001 * 10.0 ** figure.as_tuple().exponent, texts


@pytest.mark.parametrize(
    ("names", "options"),
    [(("chromium", "chromium-browser"), chromium), (("firefox-esr", "firefox"), firefox)],
    ids=["chromium", "firefox"],
)
def test_the_page_and_its_threshold_control(names, options, judged, tmp_path):
    if (program := next(filter(None, map(shutil.which, names)), None)) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no {names[0]} on PATH")
    folder, model, rule, new = judged
    phone, desktop, plain = pages = measured(program, options, folder, tmp_path)
    in_force = evaluate(rule, new, TARGET, sample_weight="n")
    assert np.isclose(float(phone["first"][8].split()[0]), in_force.metrics["cost"], 2e-3)
    for page in pages:
        assert page["heading"] == page["title"] == f"Logistic regression of {TARGET}"
        assert page["figures"] >= 7
        assert (page["cut"], page["overlapping"]) == ([], [])
        assert page["sideways"] == page["fetched"] == 0
        assert page["smallest"] >= 8  # Pixels.
        assert page["reset"] == page["first"]
        assert_shows(page["first"], in_force)
    assert desktop["fold"] < 800
    assert min(phone["slider"], desktop["slider"]) > 300
    assert plain["slider"] == phone["fixed"] == 0 < plain["fixed"]
    assert phone["moved"] == desktop["moved"]
    others = [texts for texts in phone["moved"] if texts != phone["first"]]
    assert len(others) == 99
    for texts in others:
        moved = model.decide(threshold=float(texts[0]), priors=PRIORS)
        assert_shows(texts, evaluate(moved, new, TARGET, sample_weight="n"))
