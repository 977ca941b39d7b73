"""Drives the open studies, and stores each round before it counts."""
