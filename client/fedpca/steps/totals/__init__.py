"""Count the rows, and settle the centre and scale of each feature."""
