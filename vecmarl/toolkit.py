"""What our own simulators use beside the names in `vecmarl`, and what yours may use too."""

from vecmarl.core.errors import BatchWarning, check_choice, check_integer, check_number
from vecmarl.core.fields import Field, Tensors
from vecmarl.core.kernels.kernel import Config, Row
from vecmarl.core.kernels.lanes import copy_values, count_up_to
from vecmarl.core.kernels.linker import names_in, unchecked
from vecmarl.core.kernels.mistakes import call_rule
from vecmarl.core.kernels.random import Random, any_legal, derive, to_integer, to_normal, to_uniform
from vecmarl.core.masks import as_tensor
from vecmarl.core.policies import Policy
from vecmarl.core.settings import checked_options, cosmetic_of, defaults_of, fill_unset
from vecmarl.core.snapshots import Stamps
from vecmarl.core.tensor_engine import Hooks

__all__ = [
    "BatchWarning",
    "Config",
    "Field",
    "Hooks",
    "Policy",
    "Random",
    "Row",
    "Stamps",
    "Tensors",
    "any_legal",
    "as_tensor",
    "call_rule",
    "check_choice",
    "check_integer",
    "check_number",
    "checked_options",
    "copy_values",
    "cosmetic_of",
    "count_up_to",
    "defaults_of",
    "derive",
    "fill_unset",
    "names_in",
    "to_integer",
    "to_normal",
    "to_uniform",
    "unchecked",
]
