"""The options of the tasks in which users gather in moving crowds. Their rules are kernels."""

from dataclasses import dataclass

from vecmarl.core.settings import setting
from vecmarl.envs.urban import computing
from vecmarl.envs.urban.scenarios.base import CompiledScenario, check_settings


@dataclass(frozen=True)
class HotspotCoverage(CompiledScenario):
    """The team is paid the share of users whose SINR passes a threshold, as all UAVs interfere."""

    n_hotspots: int | None = setting(None, 1, 1024)
    hotspot_radius: float = setting(20.0, 0, 1e4)
    hotspot_speed: float = setting(1.5, 0, 1e3)
    ue_speed: float = setting(3.0, 0, 1e3)
    uav_tx_power: float = setting(0.1, 0, 1e6)
    sinr_threshold_db: float = setting(8.0, -100, 100)
    frequency_ghz: float = setting(29.0, 1e-3, 1e4)
    g2a_bandwidth: float = setting(4e8, 1, 1e12)
    noise_figure_db: float = setting(7.0, 0, 100)
    w_energy: float = 0.1
    w_collision: float = 2.0

    start_heights = (0.4, 0.55)
    n_features = 2

    def __post_init__(self) -> None:
        check_settings(self, HotspotCoverage)


@dataclass(frozen=True)
class HotspotOffloading(HotspotCoverage):
    """The users so covered offer more tasks than a UAV can do in time, and it admits a share."""

    task_arrival_rate: float = setting(1.0, 1e-6, 1e6)
    task_data_size: float = setting(5e7, 1, 1e12)
    task_deadline: float = setting(1.0, 1e-6, 1e6)
    cpu_cycles_per_bit: float = setting(20.0, 1e-6, 1e6)
    uav_cpu_freq: float = setting(4e9, 1, 1e12)
    uav_num_cores: int = setting(3, 1, computing.MAX_CORES)

    n_features = 5
    n_shares = 1

    def __post_init__(self) -> None:
        check_settings(self, HotspotOffloading)
