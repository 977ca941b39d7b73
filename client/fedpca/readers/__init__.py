"""Opens a site's data. Rows know nothing of studies."""
