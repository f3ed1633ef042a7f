"""One environment. `turn.py` has the order of a step, and `../columns.py` explains the arrays."""
