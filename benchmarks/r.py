"""R as a peer."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

# It answers each line with one analysis, so that starting R and reading the file are not timed.
_SCRIPT = """
suppressMessages(library({package})); d <- read.csv(commandArgs(TRUE)); asked <- file("stdin", "r")
cat("ready\\n"); flush(stdout())
while (length(readLines(asked, 1))) {{
  cat(sprintf("%.17g", {{ {analysis} }}), "\\n"); flush(stdout())
}}
"""


def in_r(package, table, analysis):
    """A function that gives the numbers of an R expression on the data frame `d`."""
    folder = tempfile.TemporaryDirectory()
    table.write_csv(data := Path(folder.name, "rows.csv"))
    (script := data.with_suffix(".R")).write_text(
        _SCRIPT.format(package=package, analysis=analysis)
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    r = subprocess.Popen(["Rscript", script, data], **pipes)
    r.stdout.readline()

    def answer(_kept=folder):
        print(file=r.stdin, flush=True)
        if not (numbers := r.stdout.readline().split()):
            raise RuntimeError(f"R stopped. Is its package {package} installed?")
        return np.array(numbers, float)

    return answer
