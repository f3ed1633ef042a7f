"""Unity ML-Agents, through Unity's own client, mlagents-envs 0.28.0 or 1.1.0."""
