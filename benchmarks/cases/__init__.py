"""One module for each feature. Its `run(size)` yields the rows of the table."""
