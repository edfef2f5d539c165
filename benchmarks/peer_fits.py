"""One fit at a time, as it is done without raysurv: pycox for the Cox loss, plain PyTorch for pretraining.

A fold is a dict of "train" and "valid" rows, each a dict of arrays with the samples in rows.
"""

from copy import deepcopy
from itertools import pairwise

import numpy as np
import torch
import torchtuples as tt
from pycox.models import CoxPH
from sksurv.metrics import concordance_index_censored
from torch import nn


def cox_fit(network, optimizer, config, fold):
    """The validation C after each of the epochs `scored`."""
    train, valid = fold["train"], fold["valid"]
    model, scores = CoxPH(network, optimizer), []
    outcome = train["time"].astype("f"), train["event"].astype("f")
    for epochs in np.diff([0, *config["scored"]]).tolist():
        model.fit(train["x"], outcome, config["batch_size"] or len(train["x"]), epochs, verbose=False)
        risk = model.predict(valid["x"])[:, 0]
        sound = np.isfinite(risk).all()
        scores.append(concordance_index_censored(valid["event"], valid["time"], risk)[0] if sound else np.nan)
    return np.array(scores)


def optimizer_for(config):
    if config["optimizer"] == "adam":
        return tt.optim.Adam(config["lr"], weight_decay=config["l2"])
    return tt.optim.SGD(config["lr"], momentum=config["momentum"], weight_decay=config["l2"])


def perceptron(config, fold):
    widths, inputs = [config["width"]] * config["layers"], fold["train"]["x"].shape[1]
    return tt.practical.MLPVanilla(
        inputs, widths, 1, batch_norm=False, dropout=config["dropout"], output_bias=False, w_init_=None
    )


def deepsurv(config, fold):
    return cox_fit(perceptron(config, fold), optimizer_for(config), config, fold)


def deepsurv_epochs(config, fold):
    """Yields the validation C after each epoch. The comparable pairs are found once, so it costs little."""
    train, valid = fold["train"], fold["valid"]
    model = CoxPH(perceptron(config, fold), optimizer_for(config))
    outcome = train["time"].astype("f"), train["event"].astype("f")
    batches = model.make_dataloader((train["x"], outcome), config["batch_size"], shuffle=True)
    time, event, x = valid["time"], valid["event"], torch.from_numpy(valid["x"])
    outlives = (time > time[:, None]) | ((time == time[:, None]) & ~event)
    earlier, later = np.nonzero(event[:, None] & outlives)
    for _ in range(config["epochs"]):
        model.fit_dataloader(batches, verbose=False)
        with torch.no_grad():
            risk = model.net.eval()(x)[:, 0].numpy()
        model.net.train()
        yield float(np.sign(risk[earlier] - risk[later]).mean() + 1) / 2


def pretrained_encoder(config, fold):
    def dense(inputs, outputs):
        linear = nn.Linear(inputs, outputs)
        nn.init.xavier_uniform_(linear.weight)
        return nn.Sequential(linear, nn.Sigmoid(), nn.BatchNorm1d(outputs))

    x, first = torch.from_numpy(fold["train"]["x"]), config["pretrain"]
    encoder, decoder = nn.Sequential(), nn.Sequential()
    for outer, inner in pairwise([x.shape[1], *config["widths"]]):
        encoder.append(dense(outer, inner))
        decoder.insert(0, dense(inner, outer) if decoder else nn.Linear(inner, outer))
        autoencoder = nn.Sequential(encoder, decoder)
        optimizer = torch.optim.SGD(autoencoder.parameters(), first["lr"], first["momentum"])
        for _ in range(first["epochs"]):
            for rows in torch.randperm(len(x)).split(first["batch_size"]):
                if len(rows) > 1:
                    optimizer.zero_grad()
                    nn.functional.mse_loss(autoencoder(batch := x[rows]), batch).backward()
                    optimizer.step()
    encoder.zero_grad()
    return encoder


def ewas(config, fold):
    """It pretrains unless the fold comes with an "encoder"."""
    encoder = deepcopy(fold["encoder"]) if "encoder" in fold else pretrained_encoder(config, fold)
    network = nn.Sequential(
        encoder, nn.Dropout(config["dropout"]), nn.Linear(config["widths"][-1], 1, bias=False)
    )
    return cox_fit(network, optimizer_for(config), config, fold)


class DenseMaskedVae(nn.Module):
    """mask: (pathways, genes). The input is the genes, then the other features."""

    def __init__(self, mask, others, latent):
        super().__init__()
        self.mask, (self.pathways, self.genes) = mask, mask.shape
        joined = self.pathways + others
        self.into = nn.Linear(self.genes, self.pathways, False)
        self.out = nn.Linear(self.pathways, self.genes, False)
        self.into_norm, self.out_norm = nn.BatchNorm1d(self.pathways), nn.BatchNorm1d(self.genes)
        self.mean, self.log_variance = nn.Linear(joined, latent), nn.Linear(joined, latent)
        self.back = nn.Sequential(nn.Linear(latent, joined, False), nn.BatchNorm1d(joined))

    def encode(self, x):
        pathways = self.into_norm(x[:, : self.genes] @ (self.into.weight * self.mask).T).relu()
        hidden = torch.cat([pathways, x[:, self.genes :]], 1)
        return self.mean(hidden), self.log_variance(hidden)

    def error(self, code, x):
        back = self.back(code)
        genes = self.out_norm(back[:, : self.pathways].relu() @ (self.out.weight * self.mask.T).T)
        pairs = (genes, x[:, : self.genes]), (back[:, self.pathways :], x[:, self.genes :])
        return sum(
            nn.functional.binary_cross_entropy_with_logits(*pair, reduction="sum") for pair in pairs
        ) / len(x)

    def fit(self, x, config):
        optimizer = torch.optim.Adam(self.parameters(), config["lr"], weight_decay=config["l2"], fused=True)
        for epoch in range(config["epochs"]):
            beta = min(1, epoch * config["cycles"] / config["epochs"] % 1 / config["ratio"])
            mean, log_variance = self.encode(x)
            divergence = -0.5 * (1 + log_variance - mean**2 - log_variance.exp()).sum() / len(x)
            optimizer.zero_grad()
            code = mean + (log_variance / 2).exp() * torch.randn_like(mean)
            (self.error(code, x) + beta * divergence).backward()
            optimizer.step()
        return self.eval()


def trained_vae(config, fold):
    mask, x = torch.from_numpy(fold["mask"]), torch.from_numpy(fold["train"]["omics"])
    return DenseMaskedVae(mask, x.shape[1] - mask.shape[1], config["latent"]).fit(x, config)


def vae(config, fold):
    """Minus the held-out reconstruction loss."""
    model, x = trained_vae(config, fold), torch.from_numpy(fold["valid"]["omics"])
    return -model.error(model.encode(x)[0], x).item()


def on_latents(config, fold):
    """The fold as the survival head sees it."""
    model, encoded = trained_vae(config, fold), {}
    for side in ("train", "valid"):
        mean = model.encode(torch.from_numpy(fold[side]["omics"]))[0].detach().numpy()
        encoded[side] = fold[side] | {"x": np.hstack([mean, fold[side]["clinical"]])}
    return encoded


def head(config, fold):
    inputs, width, rate = fold["train"]["x"].shape[1], config["width"], config["dropout"]
    network = nn.Sequential(
        nn.Dropout(rate),
        nn.Linear(inputs, width),
        nn.Tanh(),
        nn.Dropout(rate),
        nn.Linear(width, 1, bias=False),
    )
    return cox_fit(network, optimizer_for(config), config, fold)
