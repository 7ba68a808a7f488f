"""The `oddsmith` command: parse, call, print.

Each command imports its work only when it runs, so that `--help` is quick.
"""

import io
import signal
import sys


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Ending by an exception lets temporary files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        from oddsmith.cli.app import app

        app(prog_name="oddsmith")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
