"""Community detection at the site: reading graphs, calling the service, and the result."""
