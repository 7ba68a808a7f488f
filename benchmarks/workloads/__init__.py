"""One module a topic. All data is simulated."""
