"""Sums of rows under weights that the sites compute, within the budget and the watch."""
