"""Inference on a logistic, ordinal or conditional fit. `summarize` is the way in."""
