"""State the components, and score each site's rows."""
