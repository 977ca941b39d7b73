"""Graphs, from files and from objects in memory."""
