"""Rideshare as rules of one environment. `rules.py` is their twin in tensor code."""
