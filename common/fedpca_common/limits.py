"""Stated limits. Each lies above real use, and is checked before memory is spent."""

MAX_SITES = 500
MAX_COMPONENTS = 500
MAX_FEATURES = 20_000_000
MAX_PRODUCT_ROUNDS = 1_000
MAX_DEADLINE_DAYS = 365

# One question, answer or result.
MAX_PARCEL_BYTES = 4 * 2**30
MAX_PARCEL_ARRAYS = 64

# Values up to this size fit the 512-bit totals for any number of rows below 2**50.
MAX_MAGNITUDE = 1e30
