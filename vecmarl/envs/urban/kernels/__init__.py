"""The simulation in compiled code. `rules.py` and `observation.py` state what it must equal."""
