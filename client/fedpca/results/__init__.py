"""What a study leaves behind: the model, the scores and their files."""
