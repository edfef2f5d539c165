"""Tells when starting work again after a worker's death has become hopeless."""

from dataclasses import dataclass

_MOST = 4  # in a row, with nothing finished between them


@dataclass
class Setbacks:
    """left: how many pieces of work there were at the last one."""

    left: int
    in_a_row: int = 0

    def too_many(self, left: int) -> bool:
        """Counts one more."""
        self.in_a_row, self.left = 1 + self.in_a_row * (left == self.left), left
        return self.in_a_row == _MOST
