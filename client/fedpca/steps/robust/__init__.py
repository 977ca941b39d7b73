"""Spherical PCA about the geometric median."""
