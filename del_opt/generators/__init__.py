"""Ready-made MDPs, and the structures that they are known to have."""

from del_opt.generators.basic import (
    bandit,
    random_mdp,
    river_swim,
    smooth_random_mdp,
    smooth_random_structures,
    two_cluster,
    two_cluster_structures,
)
from del_opt.generators.exploration import (
    corridor,
    corridor_structures,
    deep_sea,
    six_arms,
    strens_chain,
    strens_chain_structures,
)
from del_opt.generators.grids import rooms, rooms_structures
from del_opt.generators.machines import machine_replacement, machine_replacement_structures
from del_opt.generators.networks import sysadmin, sysadmin_structures
from del_opt.generators.queues import (
    admission_control,
    admission_control_structures,
    service_rate_control,
    service_rate_control_structures,
)
from del_opt.generators.shops import inventory, inventory_structures
from del_opt.generators.terrains import mountain_car, mountain_car_structures, puddle_world, puddle_world_structures

__all__ = [
    "admission_control",
    "admission_control_structures",
    "bandit",
    "corridor",
    "corridor_structures",
    "deep_sea",
    "inventory",
    "inventory_structures",
    "machine_replacement",
    "machine_replacement_structures",
    "mountain_car",
    "mountain_car_structures",
    "puddle_world",
    "puddle_world_structures",
    "random_mdp",
    "river_swim",
    "rooms",
    "rooms_structures",
    "service_rate_control",
    "service_rate_control_structures",
    "six_arms",
    "smooth_random_mdp",
    "smooth_random_structures",
    "strens_chain",
    "strens_chain_structures",
    "sysadmin",
    "sysadmin_structures",
    "two_cluster",
    "two_cluster_structures",
]
