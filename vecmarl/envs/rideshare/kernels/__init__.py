"""Rideshare as compiled code, a row at a time. `rules.py` is the readable twin."""
