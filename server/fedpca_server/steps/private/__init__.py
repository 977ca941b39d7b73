"""A study with differential privacy, as the coordinator runs it."""
