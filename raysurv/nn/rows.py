"""What a network is given: one set of rows, ready for training or prediction."""

from dataclasses import dataclass, field

import numpy as np

CLINICAL = "clinical"  # the block of encoded covariates
JOINT = "omics"  # the block made by steps that take all layers together


@dataclass(frozen=True, eq=False)
class Pathways:
    """Which features of `block` belong to which of `count` pathways.

    edges: (2, memberships), the pathway then the feature.
    """

    block: str
    count: int
    edges: np.ndarray


@dataclass(frozen=True, eq=False)
class Layout:
    """The width of each block of features, in order."""

    widths: dict[str, int]
    pathways: Pathways | None = None

    @property
    def omics(self) -> list[str]:
        return [name for name in self.widths if name != CLINICAL]


@dataclass(frozen=True, eq=False)
class Rows:
    """Named blocks of features, each (features, rows), with the rows' outcomes.

    present: (rows,) for each block that some rows lack; false where its values were filled in.
    strata: (rows,) of whole numbers. Rows are compared only within their stratum.
    """

    blocks: dict[str, np.ndarray]
    time: np.ndarray
    event: np.ndarray
    present: dict[str, np.ndarray] = field(default_factory=dict)
    pathways: Pathways | None = None
    strata: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.time)

    def joined(self) -> np.ndarray:
        """(rows, features): all blocks side by side, as a library's estimator takes them."""
        return np.vstack(list(self.blocks.values())).T

    @property
    def layout(self) -> Layout:
        return Layout({name: len(block) for name, block in self.blocks.items()}, self.pathways)
