"""The projection average of the sites' bases."""
