"""Pooled PCA, from products with the scatter matrix."""
