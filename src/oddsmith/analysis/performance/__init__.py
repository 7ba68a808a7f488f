"""How well models do: metrics, ranks, calibration, cross-validation and comparison."""
