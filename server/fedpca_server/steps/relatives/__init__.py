"""Finds duplicates and close relatives across sites, and sets one of each pair aside."""
