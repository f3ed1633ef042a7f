"""What compiled kernels share: their decorators, threads, vectors and random streams."""
