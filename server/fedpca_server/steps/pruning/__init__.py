"""Drop variants that are in LD with a neighbour."""
