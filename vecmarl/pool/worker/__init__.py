"""The worker's side of the pool: only the standard library, numpy and the backends."""
