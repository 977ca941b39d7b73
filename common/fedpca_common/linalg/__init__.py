"""Leading eigenvectors of symmetric operators, which is what every job comes down to."""
