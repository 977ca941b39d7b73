"""Looks for bad data, since nobody can look at the pooled rows. Evidence stays at its site."""
