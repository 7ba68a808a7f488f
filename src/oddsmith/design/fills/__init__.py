"""The expected values of the terms that gaps make unknown, given the rest of their row."""
