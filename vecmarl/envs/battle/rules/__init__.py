"""One battle. Units are numbered allies first, and a target is such a number.

`row.living[: row.n_living]` lists those that take part, of which the first `row.n_ours` are allies.
"""
