"""Timings of oddsmith beside its peers. Run `python -m benchmarks --help`."""
