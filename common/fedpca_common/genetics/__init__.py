"""Lists of variants, and what follows from their allele counts."""
