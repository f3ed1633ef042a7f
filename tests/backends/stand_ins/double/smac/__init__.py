"""A double of SMAC's Python package, for machines without the real one."""
