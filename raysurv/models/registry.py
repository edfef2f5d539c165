"""The models that a study can name."""

from raysurv.models.autosurv import AutoSurv
from raysurv.models.base import Model
from raysurv.models.clinical_cox import ClinicalCox
from raysurv.models.deepsurv import DeepSurv
from raysurv.models.ewas import Ewas

_ALL: list[type[Model]] = [AutoSurv, ClinicalCox, DeepSurv, Ewas]
MODELS = {model.name: model for model in _ALL}
