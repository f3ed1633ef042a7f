"""The multiprocess pool. `worker` and `wire` run in the workers, and never import torch."""
