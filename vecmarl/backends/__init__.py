"""One environment inside a worker. Only the standard library, numpy and the simulator are used."""
