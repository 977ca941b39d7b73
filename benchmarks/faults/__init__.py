"""Scripts that break a study on purpose, and check that it still ends rightly."""
