"""A site at work: its home, its journal and its connection to the coordinator."""
