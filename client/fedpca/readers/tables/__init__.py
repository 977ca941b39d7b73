"""Tables: rows of numbers over named features."""
