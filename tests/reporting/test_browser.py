"""The report as a browser lays it out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from pictured import TARGET, awkward

from oddsmith import DataWarning, LogisticRegression, report

# A frame can be as narrow as a phone, which a headless window cannot.
HOST = """<!DOCTYPE html><meta charset="utf-8">
<iframe src="report.html" width="360"></iframe><iframe src="report.html" width="1200"></iframe>
<pre></pre><script>
const crosses = (a, b) => a.left < b.right - 2 && b.left < a.right - 2
  && a.top < b.bottom - 2 && b.top < a.bottom - 2;
const measure = ({contentDocument: page}) => {
  const cut = [], overlapping = [], sizes = [];
  for (const svg of page.querySelectorAll("svg")) {
    const frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll("text")].map(t => [t, t.getBoundingClientRect()]);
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
    sideways: root.scrollWidth - root.clientWidth, scripts: page.scripts.length,
    fetched: page.defaultView.performance.getEntriesByType("resource").length,
    heading: page.querySelector("h1").textContent,
  };
};
onload = () => document.querySelector("pre").textContent =
  JSON.stringify([...document.querySelectorAll("iframe")].map(measure));
</script>"""

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
)


def layouts(chromium, folder):
    """What is measured of the folder's report.html, on a phone and on a desktop."""
    (host := folder / "host.html").write_text(HOST, encoding="utf-8")
    command = [chromium, *FLAGS.split(), f"--user-data-dir={folder / 'profile'}", host.as_uri()]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")  # Chromium does not start as root otherwise.
    dumped = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True)
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", dumped.stdout)[1]))


def test_nothing_is_cut_off_or_fetched_on_a_phone_or_a_desktop(tmp_path):
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium on PATH")
    with pytest.warns(DataWarning, match="dates"):
        model = LogisticRegression().fit(table := awkward(), TARGET)
    report(model, table, TARGET, tmp_path / "report.html")
    for layout in layouts(chromium, tmp_path):
        assert layout["heading"] == f"Logistic regression of {TARGET}"
        assert layout["figures"] == 9
        assert layout["cut"] == layout["overlapping"] == []
        assert layout["sideways"] == layout["scripts"] == layout["fetched"] == 0
        assert layout["smallest"] >= 8  # Pixels.
