"""Multiple imputation: completed copies of the training rows, and the mean of their fits."""
