"""What both sides agree on: the plan, how a round is declared, the status and the summary."""
