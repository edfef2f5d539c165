"""Pretraining stages whose codes a frozen stage is given in place of the omics."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from raysurv.models.neural import NeuralStage
from raysurv.nn.batches import Batch
from raysurv.nn.rows import Rows
from raysurv.nn.stack import Weights


@dataclass(frozen=True, kw_only=True)
class Encoding(NeuralStage):
    @abstractmethod
    def codes(self, network: Any, batch: Batch) -> dict[str, Tensor]:
        """The omics blocks of `encoded`, by name."""

    def encode(self, weights: Weights, rows: Rows, device: str) -> Rows:
        layout = self.encoded(rows.layout)
        codes = self.infer(
            weights, rows, device, lambda network, batch: [*self.codes(network, batch).values()]
        )
        blocks = rows.blocks | dict(zip(layout.omics, codes, strict=True))
        present = {name: has for name, has in rows.present.items() if name in layout.widths}
        return replace(
            rows, blocks={name: blocks[name] for name in layout.widths}, present=present, pathways=None
        )
