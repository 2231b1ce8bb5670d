"""Problems with a horizon or a discount, as average-reward MDPs whose restarts the learner knows."""

from del_opt.episodic.problem import Episodic as Episodic
from del_opt.episodic.reduction import posed as posed
