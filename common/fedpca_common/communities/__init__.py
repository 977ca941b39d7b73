"""The request and the answer of the community service."""
