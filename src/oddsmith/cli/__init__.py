"""The `oddsmith` command: parse, call, print.

Each command imports its work only when it runs, so that `--help` is quick.
"""

import gc
import io
import os
import signal
import sys


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Ending by an exception lets temporary files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Full collections would walk the imported libraries again and again, and find nothing.
    gc.set_threshold(*gc.get_threshold()[:2], 1_000)
    # Idle BLAS threads would otherwise spin on the cores that the imports and the reader need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    try:
        from oddsmith.cli.app import app

        app(prog_name="oddsmith")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    finally:
        gc.freeze()  # Python collects once more as it exits, which takes longer than a small fit.
