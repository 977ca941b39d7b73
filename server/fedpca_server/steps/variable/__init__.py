"""Keeps the features of highest dispersion, scaled and clipped."""
