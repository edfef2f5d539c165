"""The models as one would write them with `torch.nn`, one at a time, rows first and dense masks.

Each takes one member's weights by name. Noise comes from a function (kind, site, (rows, units)).
"""

import numpy as np
import torch
from torch import nn


def cox_loss(risk, time, event):
    """Efron's partial likelihood, straight from its definition."""
    total = risk.sum() * 0
    for t in np.unique(time[event]):
        tied = torch.as_tensor(event & (time == t))
        at_risk, dying = risk[torch.as_tensor(time >= t)].exp().sum(), risk[tied].exp().sum()
        deaths = int(tied.sum())
        total = total - risk[tied].sum() + sum(torch.log(at_risk - k / deaths * dying) for k in range(deaths))
    return total / max(event.sum(), 1)


class Plain(nn.Module):
    """`pairs` maps each of the member's weight names to a function that reads it from a set of tensors."""

    def __init__(self, weights):
        super().__init__()
        self.weights, self.pairs, self.parts = weights, {}, nn.ModuleList()

    def linear(self, *names):
        """One `nn.Linear` from the named parts, side by side."""
        matrices = [self.weights[f"{name}.weight"] for name in names]
        bias = self.weights.get(f"{names[0]}.bias")
        layer = nn.Linear(sum(m.shape[1] for m in matrices), len(matrices[0]), bias=bias is not None)
        layer.weight.data = torch.tensor(np.hstack(matrices))
        ends = np.cumsum([m.shape[1] for m in matrices])
        for name, matrix, end in zip(names, matrices, ends, strict=True):
            self.pairs[f"{name}.weight"] = layer.weight, (slice(None), slice(end - matrix.shape[1], end))
        if bias is not None:
            layer.bias.data = torch.tensor(bias)
            self.pairs[f"{names[0]}.bias"] = layer.bias, slice(None)
        self.parts.append(layer)
        return layer

    def joined(self, name):
        return self.linear(
            *(key[:-7] for key in self.weights if key.startswith(f"{name}.") and key.endswith("weight"))
        )

    def masked(self, name, edges, shape):
        layer, mask, at = (
            nn.Linear(*shape[::-1], bias=False),
            torch.zeros(shape),
            tuple(torch.tensor(edges.copy())),
        )
        mask[at] = 1
        layer.weight.data = torch.zeros(shape).index_put(at, torch.tensor(self.weights[f"{name}.weight"]))
        self.pairs[f"{name}.weight"] = layer.weight, at
        self.parts.append(layer)
        return lambda x: x @ (layer.weight * mask).T

    def norm(self, name):
        layer = nn.BatchNorm1d(len(self.weights[f"{name}.weight"]))
        for part in ("weight", "bias", "running_mean", "running_var"):
            getattr(layer, part).data = torch.tensor(self.weights[f"{name}.{part}"])
            self.pairs[f"{name}.{part}"] = getattr(layer, part), slice(None)
        self.parts.append(layer)
        return layer

    def drop(self, x, rate, noise):
        return x * (noise("uniform", x.shape) >= rate) / (1 - rate) if self.training else x

    def values(self):
        return {name: tensor.detach()[at].numpy() for name, (tensor, at) in self.pairs.items()}

    def gradients(self):
        return {name: t.grad[at].numpy() for name, (t, at) in self.pairs.items() if t.requires_grad}

    def loss(self, blocks, rows, noise, epoch):
        return cox_loss(self(blocks, noise), rows.time, rows.event)


class DeepSurv(Plain):
    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        self.settings, self.activation = settings, nn.ReLU() if settings.activation == "relu" else nn.SELU()
        self.hidden = [
            self.joined("first"),
            *(self.linear(f"hidden.{i}") for i in range(settings.layers - 1)),
        ]
        self.output = self.linear("output")

    def forward(self, blocks, noise):
        x = torch.cat(list(blocks.values()), 1)
        for layer in self.hidden:
            x = self.drop(self.activation(layer(x)), self.settings.dropout, noise)
        return self.output(x)[:, 0]


class _Sigmoids(Plain):
    def chain(self, name, places):
        return nn.Sequential(
            *(
                x
                for i in places
                for x in (self.linear(f"{name}.{i}.linear"), nn.Sigmoid(), self.norm(f"{name}.{i}.norm"))
            )
        )


class Ewas(_Sigmoids):
    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        self.settings, self.encoder = settings, self.chain("encoder", range(len(settings.widths)))
        self.risk, self.clinical = self.linear("risk"), self.linear("clinical")

    def forward(self, blocks, noise):
        embedding = self.drop(self.encoder(blocks["omics"]), self.settings.dropout, noise)
        return (self.risk(embedding) + self.clinical(blocks["clinical"]))[:, 0]


class Autoencoder(_Sigmoids):
    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        depth = len(settings.widths)
        encoder, decoder = (
            self.chain("encoder", range(depth)),
            self.chain("decoder", reversed(range(depth - 1))),
        )
        self.network = nn.Sequential(encoder, decoder, self.linear("output"))

    def loss(self, blocks, rows, noise, epoch):
        return nn.functional.mse_loss(self.network(blocks["omics"]), blocks["omics"])


class Head(Plain):
    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        self.settings, self.hidden, self.output = settings, self.joined("hidden"), self.linear("output")

    def forward(self, blocks, noise):
        x = torch.cat([self.drop(x, self.settings.input_dropout, noise) for x in blocks.values()], 1)
        return self.output(self.drop(self.hidden(x).tanh(), self.settings.dropout, noise))[:, 0]


class Vae(Plain):
    """The entangled VAE on the blocks "genes" and "mirna"; some rows may lack the second."""

    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        self.settings, edges, shape = (
            settings,
            layout.pathways.edges,
            (layout.pathways.count, layout.widths["genes"]),
        )
        self.pathways = self.masked("encoders.0.pathways.linear", edges, shape)
        self.pathway_norm = self.norm("encoders.0.pathways.norm")
        self.mean, self.log_variance = self.joined("encoders.0.mean"), self.joined("log_variances.0")
        self.back = [
            nn.Sequential(self.linear(f"decoders.{i}.linear"), self.norm(f"decoders.{i}.norm"))
            for i in (0, 1)
        ]
        self.genes = self.masked("decoders.0.genes.linear", edges[::-1], shape[::-1])
        self.gene_norm = self.norm("decoders.0.genes.norm")

    def loss(self, blocks, rows, noise, epoch):
        hidden = torch.cat([self.pathway_norm(self.pathways(blocks["genes"])).relu(), blocks["mirna"]], 1)
        mean, log_variance = self.mean(hidden), self.log_variance(hidden)
        code = mean + (log_variance / 2).exp() * noise("normal", mean.shape)
        genes, mirna = (
            self.gene_norm(self.genes(self.back[0](code).relu())).sigmoid(),
            self.back[1](code).sigmoid(),
        )
        has = torch.as_tensor(rows.present["mirna"])
        error = nn.functional.binary_cross_entropy(genes, blocks["genes"], reduction="sum")
        error = error + nn.functional.binary_cross_entropy(mirna[has], blocks["mirna"][has], reduction="sum")
        divergence = -0.5 * (1 + log_variance - mean**2 - log_variance.exp()).sum()
        period = self.settings.epochs / self.settings.cycles
        beta = min(1, (epoch + 0.5) % period / period / self.settings.ratio) if self.settings.annealing else 1
        return (error + beta * divergence) / len(genes)
