"""Fill missing cells from the components so far, and solve again."""
