"""The models as one would write them with `torch.nn`, one at a time, rows first and dense masks.

Each takes one member's weights by name. Noise comes from a function of (kind, (rows, units)), or from torch.
"""

from plain.base import cox_loss, train
from plain.classifiers import Denoising, Fnn, Mdcadon, Mocsc, Mogonet
from plain.hazards import Aecox, Autoencoder, CoxPasnet, DeepSurv, Ewas, Head, SurvOmiVae, Vae
from plain.times import Cnn, DeepHit, DeepOmicsSurv, Rnn

TWINS = {
    "Aecox": Aecox,
    "Autoencoding": Autoencoder,
    "AutoSurv": Head,
    "Cnn": Cnn,
    "CoxNnet": DeepSurv,
    "CoxPasnet": CoxPasnet,
    "DeepHit": DeepHit,
    "DeepOmicsSurv": DeepOmicsSurv,
    "DeepSurv": DeepSurv,
    "Denoising": Denoising,
    "Ewas": Ewas,
    "Fnn": Fnn,
    "Mdcadon": Mdcadon,
    "Mocsc": Mocsc,
    "Mogonet": Mogonet,
    "PathwayVae": Vae,
    "Rnn": Rnn,
    "Salmon": Head,
    "SurvOmiVae": SurvOmiVae,
}
"""By the name of the stage's class."""

__all__ = ["TWINS", "cox_loss", "train"]
