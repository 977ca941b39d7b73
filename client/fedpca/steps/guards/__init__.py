"""Sets aside the rows that a study would give away, before anything is counted."""
