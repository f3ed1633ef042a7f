"""The loops that every learner needs: collecting, estimating advantages and evaluating."""

from vecmarl.rollouts.collector import Collector
from vecmarl.rollouts.evaluation import evaluate
from vecmarl.rollouts.gae import advantages
from vecmarl.rollouts.results import Episodes
from vecmarl.rollouts.rollout import Last, Rollout

__all__ = ["Collector", "Episodes", "Last", "Rollout", "advantages", "evaluate"]
