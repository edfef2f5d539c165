"""Ray as raysurv uses it: the session, its nodes, and where work goes."""

from raysurv.cluster.session import connected
from raysurv.cluster.workers import Workers

__all__ = ["Workers", "connected"]
