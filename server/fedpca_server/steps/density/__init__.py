"""Everyone's density, on pairs of the leading components."""
