"""A Gaussian mixture on the scores."""
