"""A DataFrame is read as pandas' own Parquet file of it would be."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from raysurv.tables.formats import read_columns
from raysurv.tables.frames import with_files
from raysurv.tables.source import Source

MIXED = pd.DataFrame(
    {
        "id": ["a", "b", "c"],
        "x": [0.5, np.nan, 2],
        "count": [1, 2, 3],
        "y": np.float32([1, np.inf, 3]),
        "stage": pd.Categorical(["i", None, "ii"]),
        "nullable": pd.array([1.5, None, 2], "Float64"),
        "z": [np.nan] * 3,
    }
)
FRAMES = {
    "ids in a column": MIXED,
    "named index": MIXED.set_index("id"),
    "unnamed index": MIXED.set_index("id").rename_axis(None),
    "two levels": MIXED.set_index(["id", "count"]),
    "rows left out": MIXED.iloc[[2, 0, 1]].iloc[:2],
    "only floats": MIXED.set_index("id")[["y", "x"]],
}


def read(path):
    return read_columns(Source.find(".", str(path)))


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_frame_has_the_columns_of_its_parquet_file(frame, tmp_path):
    frame.to_parquet(tmp_path / "plain.parquet")
    found, expected = read(with_files(frame, tmp_path)), read(tmp_path / "plain.parquet")
    assert found.column_names == expected.column_names
    assert found.to_pylist() == expected.to_pylist()


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_frame_keeps_the_file_that_an_earlier_version_saved_it_in(frame, tmp_path):
    frame.to_parquet(earlier := tmp_path / "mrna-0123456789ab.parquet")
    assert Path(with_files({"mrna": frame}, tmp_path)["mrna"]) == earlier
    assert Path(with_files({"mrna": frame.assign(x=1.0)}, tmp_path)["mrna"]) != earlier
