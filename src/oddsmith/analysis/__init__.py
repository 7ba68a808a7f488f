"""Inference, metrics and comparison: models and rows in, tables out."""
