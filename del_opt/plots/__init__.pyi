from .bounds import constants as constants
from .exploration import rates as rates
from .flows import flow as flow
from .heat_maps import heat_map as heat_map
from .learning import regret as regret
from .learning import visits as visits
from .slopes import influence as influence
from .sweeps import lines as lines
