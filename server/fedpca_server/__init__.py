"""The coordinator: the round engine, the study algorithms and the admin commands."""
