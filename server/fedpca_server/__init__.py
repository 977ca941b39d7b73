"""The coordinator: the round engine, its part in each step, and the admin commands."""
