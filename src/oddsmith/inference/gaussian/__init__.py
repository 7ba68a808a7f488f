"""What is said of a Gaussian model: its summary, classical tests and checks."""
