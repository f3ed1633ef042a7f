"""The settings in which each family is compared with its original."""

_NEAREST = {"num_agent_neighbors": 2, "num_landmark_neighbors": 1}
_SIGHTS = [
    _NEAREST,
    {"radius": 0.8},
    {"radius": 1.1, "knn_mode": "masked"},
    {**_NEAREST, "knn_mode": "masked"},
    {"num_agent_neighbors": 9, "radius": 1.2},
    {"num_landmark_neighbors": 2},
]
_CHASERS = {"num_good": 2, "num_adversaries": 2}
_PARTICLES = {
    "simple": [{"max_cycles": 7}],
    "simple_adversary": [{"N": 4}, {"N": 1}, *_SIGHTS],
    "simple_crypto": [{"benchmark_data": True}],
    "simple_push": _SIGHTS,
    "simple_reference": [{"local_ratio": 0.2}],
    "simple_speaker_listener": [{"benchmark_data": True}],
    "simple_spread": [
        {"N": 6, "local_ratio": 0.9, "benchmark_data": True},
        {"N": 1, "terminate_on_success": True},
        {"N": 2, "terminate_on_success": True, "curriculum": True},
        {"curriculum": True, "curriculum_stage": 1},
        *_SIGHTS,
    ],
    "simple_tag": [
        {**_CHASERS, "num_obstacles": 0, "benchmark_data": True, "max_cycles": 100},
        {"terminate_on_success": True, "curriculum": True},
        {**_CHASERS, "terminate_on_success": True, "curriculum": True, "curriculum_stage": 1},
        *({**_CHASERS, **sight} for sight in _SIGHTS),
    ],
    "simple_world_comm": [
        {"num_adversaries": 1, "num_forests": 0, "benchmark_data": True},
        {"num_good": 3, "num_obstacles": 3, "num_food": 1, "num_forests": 4, "max_cycles": 100},
        *_SIGHTS,
    ],
}
_FLOOR = "\n".join([".x.x.", ".x.x.", ".....", "g...g"])
_TOMATOES = ["XXPXPX", "T 1  O", "X  2 D", "XXSXXX"]
_ORDERS = [{"ingredients": ["tomato"]}, {"ingredients": ["onion", "tomato", "onion"]}]

CASES = {
    "mpe": [
        {"task": task, **options}
        for task, more in _PARTICLES.items()
        for options in ({}, {"continuous_actions": True}, *more)
    ],
    "lbf": [
        {"task": "Foraging-8x8-2p-2f-coop-v3"},
        {"task": "Foraging-2s-10x10-3p-3f-v3"},
        {"task": "Foraging-15x15-4p-4f-v3"},
        {"task": "Foraging-2s-5x5-9p-4f-coop-v3"},
        {"task": "Foraging-6x6-5p-3f-v3", "penalty": 0.1, "max_food_level": 9, "sight": 1},
        {"task": "Foraging-7x7-3p-2f-v3", "normalize_reward": False, "observe_agent_levels": False},
        {
            "task": "Foraging-9x9-3p-2f-v3",
            "min_player_level": [1, 2, 3],
            "max_player_level": [1, 4, 3],
            "min_food_level": [1, 5],
            "max_food_level": [2, 7],
            "max_episode_steps": 20,
        },
        {"task": "Foraging-5x5-2p-1f-v3", "sight": 0, "penalty": -0.5},
        {"task": "Foraging-2s-6x6-6p-3f-v3", "grid_observation": True},
        {"task": "Foraging-5x5-2p-1f-v3", "grid_observation": True, "observe_agent_levels": False},
    ],
    "rware": [
        {"task": "rware-tiny-4ag-v2"},
        {"task": "rware-tiny-2ag-hard-v2", "reward_type": "global", "max_inactivity_steps": 80},
        {"task": "rware-small-6ag-easy-v2", "reward_type": "two_stage", "sensor_range": 2},
        {"task": "rware-tiny-14ag-easy-v2", "msg_bits": 2, "normalised_coordinates": True},
        {
            "task": "rware-tiny-19ag-v2",
            "column_height": 1,
            "request_queue_size": 2,
            "max_steps": 90,
        },
        {"task": "rware-tiny-5ag-v2", "layout": _FLOOR, "request_queue_size": 3},
        {"task": "rware-tiny-8ag-v2", "layout": "x.x\nx..\ng.g", "request_queue_size": 1},
        {"task": "rware-large-1ag-hard-v2", "max_steps": 30, "sensor_range": 0},
        {"task": "rware-tiny-8ag-v2", "observation_type": "image", "sensor_range": 2},
        {"task": "rware-medium-3ag-v2", "observation_type": "image_dict"},
        {
            "task": "rware-tiny-4ag-v2",
            "observation_type": "image",
            "image_observation_directional": False,
        },
    ],
    "overcooked": [
        {"task": "cramped_room"},
        {"task": "asymmetric_advantages"},
        {"task": "coordination_ring"},
        {"task": "forced_coordination"},
        {"task": "counter_circuit_o_1order"},
        {"task": "counter_circuit"},
        {"task": "cramped_room", "cook_time": 3, "delivery_reward": 7, "horizon": 60},
        {"task": _TOMATOES},
        {
            "task": _TOMATOES,
            "start_all_orders": _ORDERS,
            "start_bonus_orders": _ORDERS[1:],
            "order_bonus": 3,
            "recipe_values": [5, 11],
            "recipe_times": [1, 30],
            "rew_shaping_params": {
                "PLACEMENT_IN_POT_REW": 1,
                "DISH_PICKUP_REWARD": 2,
                "SOUP_PICKUP_REWARD": 4,
            },
        },
    ],
}


def label(options):
    task = options["task"] if isinstance(options["task"], str) else "own"
    return "-".join([task, *(name for name in options if name != "task")])
