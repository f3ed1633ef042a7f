"""What our own simulators use beside the names in `vecmarl`, and what yours may use too."""

from vecmarl.core.errors import BatchWarning, check_choice, check_integer, check_number
from vecmarl.core.fields import Field, Tensors
from vecmarl.core.kernels.lanes import copy_values, count_up_to, fill_values
from vecmarl.core.kernels.linker import unchecked
from vecmarl.core.kernels.random import Random, any_legal, derive, to_integer, to_normal, to_uniform
from vecmarl.core.masks import as_tensor
from vecmarl.core.policies import Policy
from vecmarl.core.settings import checked_options
from vecmarl.core.settings import defaults as defaults_of
from vecmarl.core.snapshots import Stamps
from vecmarl.core.tensor_engine import Hooks

__all__ = [
    "BatchWarning",
    "Field",
    "Hooks",
    "Policy",
    "Random",
    "Stamps",
    "Tensors",
    "any_legal",
    "as_tensor",
    "check_choice",
    "check_integer",
    "check_number",
    "checked_options",
    "copy_values",
    "count_up_to",
    "defaults_of",
    "derive",
    "fill_values",
    "to_integer",
    "to_normal",
    "to_uniform",
    "unchecked",
]
