"""Stated limits. Each lies above real use, and is checked before memory is spent."""

MAX_SITES = 500
MAX_COMPONENTS = 500
MAX_FEATURES = 20_000_000
# Of all categorical columns together.
MAX_LEVELS = 2_000
MAX_PRIVATE_FEATURES = 2_000
MAX_PRODUCT_ROUNDS = 1_000
MAX_DEADLINE_DAYS = 365

# By default a value that fewer rows have is rare.
LEAST_COMMON = 5

# On one coordinator, and of those created by one site.
MAX_OPEN_STUDIES = 1_000
MAX_OPEN_STUDIES_PER_SITE = 100
# At the same time. A site makes one call at a time for each study that it has joined.
MAX_CALLS_PER_SITE = 256
MAX_LISTED_STUDIES = 1_000

# An ended study and its result are deleted after this many days, unless the operator chooses.
DEFAULT_KEEP_DAYS = 90.0

# One question, answer or result.
MAX_PARCEL_BYTES = 4 * 2**30
MAX_PARCEL_ARRAYS = 64
# The answer that lists a site's features, which has no layout to be checked against.
MAX_LISTING_BYTES = 2**30
# All such lists of one site in the open studies. Other answers have a size that the plan fixes.
MAX_LISTING_BYTES_PER_SITE = 2**30

# Values up to this size fit the 512-bit totals for any number of rows below 2**50.
MAX_MAGNITUDE = 1e30
