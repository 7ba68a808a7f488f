"""Blocks, rows, schemas and readers. This layer knows no model."""
