"""Genotypes, from the files of PLINK and from VCF."""
