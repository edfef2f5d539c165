"""SALMON (Huang et al. 2019) as the AUTOSurv paper modified it: eigengenes and covariates into LFSurv."""

from dataclasses import dataclass
from typing import ClassVar

from raysurv.models.networks.lfsurv import LfSurv
from raysurv.models.preparation import Reduce


@dataclass(frozen=True, kw_only=True)
class Salmon(LfSurv):
    """The eigengenes of co-expression modules, then one tanh layer."""

    name: ClassVar[str] = "salmon"

    reduce: Reduce = "eigengenes"
