"""The models that a study can name: the built-in ones, and the user's own by import path."""

import sys
from collections.abc import Iterable
from importlib import import_module
from inspect import getfile, isabstract
from pathlib import Path

from raysurv.errors import UserError, nearest
from raysurv.models.auto.model import Auto
from raysurv.models.base import Model
from raysurv.models.baselines.boosting import XgbAft, XgbClassifier, XgbCox
from raysurv.models.baselines.classifiers import Knn, RandomForest, Svm
from raysurv.models.baselines.clinical_cox import ClinicalCox
from raysurv.models.baselines.coxnet import Coxnet
from raysurv.models.baselines.coxph import CoxPh
from raysurv.models.baselines.rsf import Rsf
from raysurv.models.baselines.survival_svm import SurvivalSvm
from raysurv.models.networks.aecox import Aecox
from raysurv.models.networks.autosurv import AutoSurv
from raysurv.models.networks.cnn import Cnn
from raysurv.models.networks.cox_nnet import CoxNnet
from raysurv.models.networks.cox_pasnet import CoxPasnet
from raysurv.models.networks.deephit import DeepHit
from raysurv.models.networks.deepomicssurv import DeepOmicsSurv
from raysurv.models.networks.deepsurv import DeepSurv
from raysurv.models.networks.ewas import Ewas
from raysurv.models.networks.fnn import Fnn
from raysurv.models.networks.mdcadon import Mdcadon
from raysurv.models.networks.mocsc import Mocsc
from raysurv.models.networks.mogonet import Mogonet
from raysurv.models.networks.rnn import Rnn
from raysurv.models.networks.salmon import Salmon
from raysurv.models.networks.surv_omivae import SurvOmiVae

_ALL: list[type[Model]] = [
    Auto,
    AutoSurv, SurvOmiVae, CoxPasnet, Salmon, CoxNnet, DeepSurv, Aecox, Ewas,
    Mdcadon, Mogonet, Mocsc, Fnn, DeepOmicsSurv, DeepHit, Cnn, Rnn,
    ClinicalCox, CoxPh, Coxnet, Rsf, SurvivalSvm, XgbCox, XgbAft, Knn, Svm, RandomForest, XgbClassifier,
]  # fmt: skip
MODELS = {model.name: model for model in _ALL}


def name_of(kind: type[Model]) -> str:
    """What `find` takes for this model."""
    return kind.name if kind in _ALL else f"{kind.__module__}:{kind.__qualname__}"


def find(name: str) -> type[Model]:
    """name: a built-in model's, or "module:Class". The module may also lie in the working folder."""
    if name in MODELS:
        return MODELS[name]
    module, _, attribute = name.rpartition(":" if ":" in name else ".")
    if not all(part.isidentifier() for part in (*module.split("."), attribute)):
        raise UserError(f'there is no model "{name}". {nearest(name, MODELS)} Name your own as module:Class.')
    if module == "__main__":
        raise UserError(
            f"workers cannot import {name}. Move the class to a file of its own, and name that module."
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = import_module(module)
    except Exception as error:  # the user's own code can fail in any way
        raise UserError(
            f'cannot import "{module}" ({type(error).__name__}: {error}). It must run without error, and lie '
            "in the working folder, on PYTHONPATH, or beside the study file that the command is given."
        ) from None
    kind = getattr(found, attribute, None)
    if not (isinstance(kind, type) and issubclass(kind, Model)):
        raise UserError(
            f'"{module}" has no class "{attribute}" that extends a raysurv model. See docs/own-model.md.'
        )
    if "__dataclass_fields__" not in vars(kind):
        raise UserError(f"{name} needs @dataclass(frozen=True, kw_only=True) above it.")
    if isabstract(kind):
        raise UserError(f"{name} must define {', '.join(sorted(kind.__abstractmethods__))}.")
    return kind


def own_files(kinds: Iterable[type[Model]]) -> list[Path]:
    """The files that define the user's own models."""
    return [Path(getfile(kind)) for kind in dict.fromkeys(kinds) if kind not in _ALL]
