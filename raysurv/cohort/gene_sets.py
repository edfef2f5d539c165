"""Reads gene sets from a GMT file."""

from raysurv.cohort.source import Source
from raysurv.errors import UserError


def read_gene_sets(source: Source) -> dict[str, tuple[str, ...]]:
    """Each line is a name, a description and genes, separated by tabs. Lines of one name are united."""
    sets: dict[str, dict[str, None]] = {}
    for line in source.stream().read().decode("utf-8-sig", errors="replace").splitlines():
        cells = [cell.strip() for cell in line.split("\t")]
        if genes := dict.fromkeys(filter(None, cells[2:])):
            sets.setdefault(cells[0], {}).update(genes)
    if not sets:
        raise UserError(
            f"{source.name}: no gene set found. Give a GMT file: on each line a name, a description and the "
            "genes, separated by tabs."
        )
    return {name: tuple(genes) for name, genes in sets.items()}
