"""What a job leaves behind, and the projection of new rows."""
