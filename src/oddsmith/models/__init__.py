"""Fits that take rows and return frozen results, their posteriors, and decisions."""
