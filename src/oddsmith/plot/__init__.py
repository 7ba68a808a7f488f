"""Plots of models and their results, on Matplotlib."""
