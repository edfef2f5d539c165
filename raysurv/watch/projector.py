"""Held-out patients' embeddings, for TensorBoard's PROJECTOR tab."""

from csv import QUOTE_NONE

import pandas as pd
from google.protobuf.text_format import MessageToString
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig

from raysurv.keys import digest
from raysurv.splits.folds import label
from raysurv.store.run_folder import RunFolder
from raysurv.watch.events import FIXED_FILE, encode
from raysurv.watch.tensorboard import STUDY

MOST_EMBEDDINGS = 50
_KEYS = ["model", "split", "sample_id"]
_LABELS = ["sample_id", "subgroup", "risk_group", "risk", "time", "event"]
_PLANES = {"": ["pc1", "pc2", "flat"], " before fine-tuning": ["pc1_before", "pc2_before", "flat"]}


def write_embeddings(run: RunFolder) -> None:
    """One for each network and split, since each has axes of its own. Earlier splits come first."""
    if "embeddings" not in run.table_names():
        return
    patients = run.table("embeddings").merge(run.table("predictions"), on=_KEYS)
    patients = patients.merge(run.table("outcomes"), on="sample_id").astype({"event": int})
    patients["sample_id"] = patients.sample_id.str.replace(r"[\t\r\n]", " ", regex=True)
    patients["flat"] = 0  # the projector draws nothing of fewer than three dimensions
    folder, config = run.folder / "tensorboard" / STUDY / "embeddings", ProjectorConfig()
    for (split, arm), rows in patients.groupby(["split", "model"]):
        for suffix, axes in _PLANES.items():
            if rows[axes].notna().all(axis=None) and len(config.embeddings) < MOST_EMBEDDINGS:
                name = f"{arm} {label(split)}{suffix}"
                points, labels = (f"{digest(name)[:8]}-{part}.tsv" for part in ("points", "patients"))
                folder.write(points, _text(rows[axes], header=False))
                folder.write(labels, _text(rows[_LABELS], header=True))
                config.embeddings.add(tensor_name=name, tensor_path=points, metadata_path=labels)
    folder.write("projector_config.pbtxt", MessageToString(config).encode())
    folder.write(FIXED_FILE, encode([]))  # a TensorBoard that is open looks for embeddings when a run appears


def _text(table: pd.DataFrame, *, header: bool) -> bytes:
    """The projector splits at tabs and knows no quoting."""
    return table.to_csv(
        sep="\t", header=header, index=False, quoting=QUOTE_NONE, lineterminator="\n"
    ).encode()
