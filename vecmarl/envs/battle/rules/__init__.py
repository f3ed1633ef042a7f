"""One battle. Units are numbered allies first, and a target is such a number.

Those below `config.n_agents` take orders, and the rest follow the script.
`row.living[: row.n_living]` lists those that take part, of which the first `row.n_ours` are allies.
"""
