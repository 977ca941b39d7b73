"""What both the sites and the coordinator need. It imports neither."""
