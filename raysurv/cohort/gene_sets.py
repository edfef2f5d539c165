"""Reads gene sets, and finds their genes among the cohort's features."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from raysurv.cohort.layers import Matrix, without_version
from raysurv.errors import UserError
from raysurv.tables.cells import MISSING, level
from raysurv.tables.records import Records
from raysurv.tables.source import Source


def read_gene_sets(source: Source) -> dict[str, tuple[str, ...]]:
    """Each line is a name, a description and genes, separated by tabs. Lines of one name are united."""
    sets: dict[str, dict[str, None]] = {}
    with source.stream() as stream:
        text = stream.read().decode("utf-8-sig", errors="replace")
    for line in text.splitlines():
        cells = [cell.strip(' "') for cell in line.split("\t")]
        if genes := dict.fromkeys(filter(None, cells[2:])):
            sets.setdefault(cells[0], {}).update(genes)
    if not sets:
        raise UserError(
            f"{source.name}: no gene set found. Give a GMT file: on each line a name, a description and the "
            "genes, separated by tabs."
        )
    return {name: tuple(genes) for name, genes in sets.items()}


def read_id_map(source: Source) -> dict[str, set[str]]:
    """From each id in the first column to those in the second, and back."""
    table, pairs = Records(source, ()), defaultdict(set)
    for one, other in zip(table.at(0).cells, table.at(1).cells, strict=True):
        if level(one) not in MISSING and level(other) not in MISSING:
            pairs[_gene(one)].add(_gene(other))
            pairs[_gene(other)].add(_gene(one))
    return pairs


def in_feature_names(
    sets: Mapping[str, Sequence[str]],
    matrices: Iterable[Matrix],
    id_map: Mapping[str, set[str]],
    annotated: Mapping[str, Sequence[str]],
) -> dict[str, tuple[str, ...]]:
    """The gene sets, with each gene replaced by the features that measure it. annotated: a site's genes."""
    features: dict[str, dict[str, None]] = defaultdict(dict)
    for matrix in matrices:
        for name, *aliases in zip(matrix.layer.names.tolist(), *matrix.aliases, strict=True):
            parts = "|".join([*aliases, *annotated.get(name, ())]).split("|")  # as in "TP53|7157"
            for gene in set(map(_gene, parts)):
                for same in (gene, *id_map.get(gene, ())):
                    features[same][name] = None
    return {
        name: tuple(dict.fromkeys(feature for gene in genes for feature in features.get(_gene(gene), ())))
        for name, genes in sets.items()
    }


def _gene(text: str) -> str:
    return without_version(text).upper()
