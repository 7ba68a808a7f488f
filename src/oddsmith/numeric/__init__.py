"""Compiled kernels, scaled factorisations and threads."""
