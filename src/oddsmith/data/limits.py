"""Stated limits. Input past them is refused before memory is spent."""

MOST_CLASSES = 1_000
MOST_NUMERIC_CLASSES = 100  # More distinct numbers than this is a quantity, not a label.
MOST_FRACTIONAL_CLASSES = 10
