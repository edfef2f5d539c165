"""Times one epoch of the pathway VAE on one core, beside dense-masked PyTorch, on AUTOSurv's own mask.

usage: vae_epoch.py DATA

The values are random, since they do not affect the time. The mask has 581 pathways and 2,699 genes; the
516 other features stand for the paper's miRNAs.
"""

import sys
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from peer_fits import DenseMaskedVae

from raysurv.fitting.runner import prepare_process
from raysurv.models.networks.pathway_vae import PathwayVae
from raysurv.nn.loop import Member, Pack
from raysurv.nn.rows import Pathways, Rows

OTHERS = 516


def fastest(run, epochs):
    """Milliseconds of CPU time an epoch, with the set-up of the fit, in the best of three."""
    times = []
    for _ in range(3):
        began = time.process_time()
        run(PathwayVae(epochs=epochs))
        times.append(time.process_time() - began)
    return 1000 * min(times) / epochs


def compare(mask, patients):
    x = np.random.default_rng(0).random((patients, mask.shape[1] + OTHERS), dtype=np.float32)
    blocks = dict(zip(["genes", "mirna"], np.split(x.T, [mask.shape[1]]), strict=True))
    pathways = Pathways("genes", len(mask), np.argwhere(mask).T)
    member = Member(Rows(blocks, np.ones(patients), np.ones(patients), {}, pathways), None, seed=0)

    def dense(stage):
        DenseMaskedVae(torch.from_numpy(mask), OTHERS, stage.latent).fit(torch.from_numpy(x), asdict(stage))

    ours = fastest(lambda stage: stage.fit([stage], Pack([member], 0, stage.epochs)), 400)
    peer = fastest(dense, 20)
    print(f"{patients} rows: raysurv {ours:.1f} ms, dense-masked {peer:.1f} ms: {peer / ours:.1f}×")


def main():
    prepare_process()
    lines = Path(sys.argv[1], "annotation/autosurv_brca_pathway_mask.gmt").read_text().splitlines()
    sets = [line.split("\t")[2:] for line in lines]
    genes = sorted(set().union(*sets))
    mask = np.array([np.isin(genes, members) for members in sets], np.float32)
    for patients in (200, 640):
        compare(mask, patients)


if __name__ == "__main__":
    main()
