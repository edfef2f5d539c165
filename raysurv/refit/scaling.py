"""How Train's controller sizes the worker group. The controller imports this module, so it must not import torch."""

from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy


class FreeWorkers(FixedScalingPolicy):
    """The workers are known to be free, so no actor is started to ask the autoscaler for them."""

    def after_controller_start(self, train_run_context: object) -> None:
        pass

    def _maybe_send_resource_request(self) -> None:
        pass
