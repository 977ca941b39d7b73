"""A study with differential privacy, as a site takes part in it."""
