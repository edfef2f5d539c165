"""The risk of many copies of some patients, each with a few inputs changed, at a cost that the others do not raise."""

import numpy as np
import torch
from torch import Tensor

from raysurv.explain.edited import Edited, Original
from raysurv.explain.surface import Surface
from raysurv.explain.walks import Walks
from raysurv.models.baselines.trees import Trees


class Copies:
    """x: (columns, rows). present: as `Surface.inputs` gives it. risk: (rows,), without any change."""

    def __init__(self, surface: Surface, x: Tensor, present: dict[str, Tensor]) -> None:
        self.surface, self.present, self.walks = surface, present, None
        self.originals = {name: Original(block[0]) for name, block in surface.blocks(x).items()}
        if isinstance(model := surface.fitted.model, Trees) and surface.tail is None:
            self.walks = Walks(model.forest(surface.fitted.weights), x.numpy())
            self.from_margin = model.from_margin
            self.risk = torch.from_numpy(self.from_margin(self.walks.margin)).float()
        else:
            self.risk = surface.risk(surface.blocks(x), present)

    def risks(self, places: Tensor, changes: Tensor) -> Tensor:
        """(copies, rows). changes: (places, copies × rows), which are added to the rising columns `places`."""
        copies = changes.shape[1] // len(self.risk)
        if self.walks:
            margins = self.walks.margins(places.numpy(), changes.numpy())
            return torch.from_numpy(self.from_margin(margins)).float().view(copies, -1)
        starts = np.cumsum([0, *self.surface.layout.widths.values()])
        cuts, blocks = np.searchsorted(places.cpu().numpy(), starts), {}
        for i, (name, original) in enumerate(self.originals.items()):
            own = slice(cuts[i], cuts[i + 1])
            edited = Edited(original, places[own] - starts[i], changes[own])
            blocks[name] = edited if self.surface.takes_edits else edited.whole()
        present = {name: has.repeat(copies) for name, has in self.present.items()}
        return self.surface.risk(blocks, present).view(copies, -1)
