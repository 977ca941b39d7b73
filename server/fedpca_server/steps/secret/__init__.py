"""A seed that the sites share, and the coordinator cannot read."""
