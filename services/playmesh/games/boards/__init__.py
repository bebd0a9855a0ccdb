"""Games of two seats on a board of up to 64 cells, as bitboards in Numba kernels."""
