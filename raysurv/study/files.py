"""The data files that a study names."""

from collections.abc import Callable

from raysurv.study.schema import Study


def renamed(study: Study, rename: Callable[[str], str]) -> dict:
    """The study as it is written in a file, with `rename` applied to the name of each data file."""
    written = study.model_dump(mode="json", exclude_none=True)
    cohort = written["cohort"]
    named = [(cohort, "gene_sets"), (cohort, "id_map"), (cohort.get("annotation", {}), "file")]
    named += [(written["splits"], "file"), (written.get("explain", {}), "gene_sets")]
    for section in (cohort, *written["external"].values()):
        section["clinical"] = list(map(rename, section["clinical"]))
        named += [(layer, "file") for layer in section["omics"].values()]
    for section, key in named:
        if section.get(key):
            section[key] = rename(section[key])
    return written


def file_names(study: Study) -> list[str]:
    names: dict[str, str] = {}
    renamed(study, lambda name: names.setdefault(name, name))
    return list(names)
