"""One environment. `turn.py` has the order of a step, and a task may call the other modules."""
