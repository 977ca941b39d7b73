"""Gives the sites the components early, for the steps that work on scores."""
