"""BenchMARL's MAPPO on a vecmarl environment.

python examples/benchmarl_mappo.py [rideshare | urban_uav] [ITERATIONS]
"""

import sys
from collections.abc import Callable
from typing import Any

from benchmarl.algorithms import MappoConfig
from benchmarl.environments import TaskClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from torchrl.data import Composite

import vecmarl
from vecmarl.adapters.torchrl import to_torchrl
from vecmarl.wrappers import Flatten


class VecmarlTask(TaskClass):
    """`name` and `config` go to `vecmarl.make`."""

    def get_env_fun(
        self, num_envs: int, continuous_actions: bool, seed: int, device: str
    ) -> Callable[[], Any]:
        return lambda: to_torchrl(
            Flatten(vecmarl.make(self.name, num_envs, seed, device=device, **self.config))
        )

    def supports_continuous_actions(self) -> bool:
        return self.name == "urban_uav"

    def supports_discrete_actions(self) -> bool:
        return self.name == "rideshare"

    def max_steps(self, env: Any) -> int:
        return self.config["max_steps"]

    def has_render(self, env: Any) -> bool:
        return True

    def group_map(self, env: Any) -> dict[str, list[str]]:
        return env.group_map

    def observation_spec(self, env: Any) -> Any:
        return self._of_groups(env, "observation")

    def action_mask_spec(self, env: Any) -> Any:
        return self._of_groups(env, "action_mask") if self.supports_discrete_actions() else None

    def state_spec(self, env: Any) -> Any:
        return Composite(state=env.full_observation_spec_unbatched["state"])

    def action_spec(self, env: Any) -> Any:
        return env.full_action_spec_unbatched

    def info_spec(self, env: Any) -> None:
        return None

    @staticmethod
    def env_name() -> str:
        return "vecmarl"

    def _of_groups(self, env: Any, key: str) -> Any:
        specs = env.full_observation_spec_unbatched
        return Composite(
            {g: Composite({key: specs[g, key]}, shape=specs[g].shape) for g in env.group_map}
        )


def main(name: str = "rideshare", iterations: str = "1") -> None:
    config = ExperimentConfig.get_from_yaml()
    config.max_n_iters, config.max_n_frames = int(iterations), None
    config.on_policy_n_envs_per_worker = 8
    config.on_policy_collected_frames_per_batch = config.evaluation_interval = 800
    config.on_policy_n_minibatch_iters = config.evaluation_episodes = 2
    config.loggers, config.render, config.create_json, config.save_folder = [], False, False, "."
    experiment = Experiment(
        task=VecmarlTask(name, {"max_steps": 100}),
        algorithm_config=MappoConfig.get_from_yaml(),
        model_config=MlpConfig.get_from_yaml(),
        seed=0,
        config=config,
    )
    experiment.run()
    print(f"iterations: {experiment.n_iters_performed}, frames: {experiment.total_frames}")


if __name__ == "__main__":
    main(*sys.argv[1:])
