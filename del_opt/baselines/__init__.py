"""Other learners, for `simulate` and `experiment` to compare with DEL.

They follow the rules, constants and stopping tests of statisticalrl-learners 2.2507, also where those depart from the
papers, and differ from it only in their random numbers.
"""

from del_opt.baselines.imed import IMEDRL
from del_opt.baselines.psrl import PSRL
from del_opt.baselines.ucrl3 import UCRL3

__all__ = ["IMEDRL", "PSRL", "UCRL3"]
