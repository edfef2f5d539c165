"""The step that arranges genes by pathway."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from raysurv.errors import UserError
from raysurv.features.step import Block, State, Step
from raysurv.nn.rows import Pathways

if TYPE_CHECKING:
    from raysurv.cohort.cohort import Cohort


@dataclass(frozen=True)
class InPathways(Step):
    """Keeps the gene sets with `smallest` to `largest` genes present, and the genes in them."""

    smallest: int
    largest: int

    def fit(self, block: Block, training: Cohort) -> State:
        place = {name: column for column, name in enumerate(block.names.tolist())}
        found = {
            name: sorted(place[g] for g in genes if g in place) for name, genes in training.gene_sets.items()
        }
        kept = {name: genes for name, genes in found.items() if self.smallest <= len(genes) <= self.largest}
        if not kept:
            raise UserError(
                f'Layer "{block.layer}": after filtering, no gene set has {self.smallest} to {self.largest} '
                "of its genes left. Change pathway_min or pathway_max, or remove cohort.gene_sets."
            )
        columns, genes = np.unique(np.concatenate(list(kept.values())), return_inverse=True)
        pathways = np.repeat(np.arange(len(kept)), [len(members) for members in kept.values()])
        return {"columns": columns, "edges": np.stack([pathways, genes]), "names": np.array(list(kept))}

    def apply(self, state: State, block: Block) -> Block:
        pathways = Pathways(block.layer, len(state["names"]), state["edges"])
        return replace(block.keep(state["columns"]), pathways=pathways)
