"""How a study differs from the one that a run began with."""

from typing import Any

from raysurv.study.schema import ModelSpec, Study


def identity_of(study: Study) -> dict[str, Any]:
    """All of a study that its models depend on."""
    return study.model_dump(
        mode="json", exclude={"resources": True, "evaluate": True, "explain": True, "cohort": {"root"}}
    )


def change_from(began: Study, study: Study) -> str | None:
    """The first difference, in words."""
    return _difference(identity_of(began), identity_of(study), "study")


def grown(began: Study, study: Study) -> Study:
    """`began`, with whatever `study` adds that leaves earlier work valid: trials, entries and compared values."""
    search = began.search.model_copy(update={"trials": max(began.search.trials, study.search.trials)})
    kept = all(any(_covers(new, old) for new in study.models) for old in began.models)
    models = study.models if kept and _own_clinical(began) == _own_clinical(study) else began.models
    return began.model_copy(update={"search": search, "models": models})


def _covers(new: ModelSpec, old: ModelSpec) -> bool:
    if _difference(old.model_dump(exclude={"compare"}), new.model_dump(exclude={"compare"}), "study"):
        return False
    return list(old.compare) == list(new.compare) and all(
        {*map(repr, values)} <= {*map(repr, new.compare[name])} for name, values in old.compare.items()
    )


def _own_clinical(study: Study) -> bool:
    """Whether an entry takes the place of the arm that is otherwise added."""
    return any((entry.name or entry.model) == "clinical_cox" for entry in study.models)


def _difference(old: Any, new: Any, path: str) -> str | None:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        inner = (
            _difference(old.get(key, "unset"), new.get(key, "unset"), f"{path}.{key}") for key in old | new
        )
        reordered = None if list(old) == list(new) else f"{path.removeprefix('study.')} is in another order"
        return next(filter(None, inner), reordered)
    return None if old == new else f"{path.removeprefix('study.')} was {old!r} and is now {new!r}"
