"""Reads a table that says in which island, and by which gene, each CpG site lies."""

from collections.abc import Iterable

import numpy as np

from raysurv.cohort.cohort import Layer
from raysurv.errors import UserError, some
from raysurv.study.schema import Annotation
from raysurv.tables.cells import bare
from raysurv.tables.records import Column, Records
from raysurv.tables.source import Source

_SITE = ("IlmnID", "cpg", "probe", "probe_id", "probeID", "site", "Name", "id")
_ISLAND = ("island", "Islands_Name", "UCSC_CpG_Islands_Name", "CGI", "CPG_ISLAND_LOCATIONS")
_GENE = ("gene", "genes", "symbol", "gene_symbol", "UCSC_RefGene_Name", "genesUniq")


def read_annotation(
    spec: Annotation, root: str, layers: Iterable[Layer]
) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Each measured site's island, and its genes. A cell may list several genes, separated by ; or a comma."""
    table = Records(Source.find(root, spec.file), [*_SITE, *_ISLAND, *_GENE])
    ids = table.column(spec.id, "cohort.annotation.id") if spec.id else table.find(*_SITE) or table.at(0)
    features = {name for layer in layers for name in layer.names.tolist()}
    measured = np.array([cell in features for cell in ids.cells], bool)
    if not measured.any():
        raise UserError(
            f'{table.name}: column "{ids.name}" ({some(ids.cells[:3])}) names no feature of any layer. Set '
            "cohort.annotation.id to the column of CpG ids."
        )
    begins = [name for name in table.header if bare(name).startswith("island")]  # as in island_hg18
    island = (
        table.column(spec.island, "cohort.annotation.island")
        if spec.island
        else table.find(*_ISLAND, *begins)
    )
    gene = table.column(spec.gene, "cohort.annotation.gene") if spec.gene else table.find(*_GENE)
    if not (island or gene):
        raise UserError(
            f"{table.name}: found no column of islands or genes among {some(table.header, 10)}. Name one as "
            "cohort.annotation.island or cohort.annotation.gene."
        )

    def by_site(column: Column | None) -> dict[str, str]:
        if column is None:
            return {}
        own = column.take(measured)
        given = own.levels().notna().to_numpy()
        return dict(zip(ids.cells[measured][given], own.cells[given], strict=True))

    genes = {
        site: [g.strip() for g in cell.replace(",", ";").split(";")] for site, cell in by_site(gene).items()
    }
    return by_site(island), genes
