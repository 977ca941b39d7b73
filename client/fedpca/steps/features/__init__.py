"""Agree on the features that all sites have."""
