"""What compiled kernels share. Its modules load numba, so small jobs avoid them."""
