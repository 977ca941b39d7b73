"""Identities, and the masks and whole numbers that hide a site in a sum."""
