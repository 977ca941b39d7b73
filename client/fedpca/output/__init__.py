"""Writes a result's files and its report."""
