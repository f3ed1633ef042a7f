"""Running plain functions of one row over a batch: compiled, or as they are."""
