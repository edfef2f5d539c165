"""What Ray's autoscaler is doing. It does not publish its node types, so they show only when it is asked for one."""

import json
from enum import Enum

import ray
from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
from ray.experimental.internal_kv import _internal_kv_get, internal_kv_get_gcs_client

_UNMANAGED = "node_"  # begins the type of a node that no autoscaler started


class Scaling(Enum):
    ABSENT = "The cluster has a fixed set of nodes."
    RESTING = "It could add nodes, and is adding none."
    LAUNCHING = "It is starting a node, or trying to."


def scaling() -> Scaling:
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    if is_autoscaler_v2(fetch_from_server=True, gcs_client=internal_kv_get_gcs_client()):
        from ray.autoscaler.v2.sdk import get_cluster_status

        status = get_cluster_status(ray.get_runtime_context().gcs_address)
        types = [node.ray_node_type_name for node in (*status.active_nodes, *status.idle_nodes)]
        launching = bool(status.pending_launches or status.pending_nodes or status.failed_launches)
    else:
        if not (published := _internal_kv_get(DEBUG_AUTOSCALING_STATUS)):
            return Scaling.ABSENT
        if not (report := json.loads(published).get("autoscaler_report")):
            return Scaling.RESTING  # it has only just started
        types = list(report.get("active_nodes", ()))
        tried = report.get("node_availability_summary", {}).get("node_availabilities", {}).values()
        refused = any(not record["is_available"] for record in tried)
        launching = bool(report.get("pending_launches") or report.get("pending_nodes") or refused)
    if launching:
        return Scaling.LAUNCHING
    managed = any(name and not name.startswith(_UNMANAGED) for name in types)
    return Scaling.RESTING if managed else Scaling.ABSENT
