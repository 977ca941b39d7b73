"""The rounds of each step of a study. `order.py` lists the steps."""
