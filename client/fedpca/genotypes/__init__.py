"""Genotypes: their files, their packed matrix and their part in a study."""
