"""The largest input that raysurv accepts. Each limit is well above real use; docs/input.md lists them."""

from raysurv.errors import UserError

LIMITS = {
    "rows in a clinical or splits table": 1_000_000,
    "cells in a clinical table or a workbook": 50_000_000,
    "rows or columns in a matrix": 2_000_000,
    "cells in a matrix": 2_000_000_000,
    "arms": 1_000,
    "outer splits": 1_000,
    "inner folds": 100,
    "shuffles": 100_000,
    "fits": 5_000_000,
    "patients in a graph": 10_000,
    "patients in a kernel": 15_000,
    "patients and features both": 10_000,
}


def require_at_most(what: str, count: float, where: str, remedy: str) -> None:
    if count > LIMITS[what]:
        raise UserError(
            f"{where}: the limit is {LIMITS[what]:,} {what}, and here are {count:,.0f} or more. {remedy}."
        )


def require_matrix_size(rows: float, columns: int, file: str) -> None:
    remedy = "Keep fewer features, such as the most variable"
    require_at_most("rows or columns in a matrix", max(rows, columns), file, remedy)
    require_at_most("cells in a matrix", rows * columns, file, remedy)
