"""The networks that train on the Cox loss, and their pretraining."""

from dataclasses import replace

import torch
from torch import nn

from plain.base import Plain


class DeepSurv(Plain):
    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        activation = {"relu": torch.relu, "selu": torch.selu}.get(
            getattr(settings, "activation", ""), torch.tanh
        )
        self.through = self.perceptron("", activation, settings.dropout)

    def forward(self, blocks, noise):
        return self.through(torch.cat(list(blocks.values()), 1), noise)[:, 0]


class Aecox(Plain):
    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        self.settings, self.omics, depth = settings, layout.omics, range(settings.layers // 2)
        self.encoder = [self.joined("first"), *(self.linear(f"encoder.{i}") for i in depth)]
        self.decoder = [self.linear(f"decoder.{i}") for i in depth]
        self.last = [self.linear(f"last.{i}") for i in range(len(self.omics))]
        self.output, self.clinical = self.linear("output"), self.linear("clinical")

    def both(self, blocks, noise):
        code = self.encoder[0](torch.cat([blocks[name] for name in self.omics], 1))
        for layer in self.encoder[1:]:
            code = layer(self.drop(code.relu(), self.settings.dropout, noise))
        risk = self.output(self.drop(code.tanh(), self.settings.dropout, noise)) + self.clinical(
            blocks["clinical"]
        )
        return code, risk[:, 0]

    def forward(self, blocks, noise):
        return self.both(blocks, noise)[1]

    def loss(self, blocks, rows, noise, epoch):
        x, risk = self.both(blocks, noise)
        for layer in self.decoder:
            x = layer(x).relu()
        errors = [
            nn.functional.mse_loss(last(x), blocks[name])
            for last, name in zip(self.last, self.omics, strict=True)
        ]
        share = self.settings.reconstruction
        return share * sum(errors) / len(errors) + (1 - share) * self.cox(risk, rows.time, rows.event)


class CoxPasnet(Plain):
    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        self.settings, shape = settings, (layout.pathways.count, layout.widths["genes"])
        self.pathways = self.masked("pathways", layout.pathways.edges, shape)
        self.first, self.second = self.joined("first"), self.linear("second")
        self.output = self.linear("output", "clinical")

    def forward(self, blocks, noise):
        xs = self.pathways(blocks["genes"]).tanh(), blocks["mirna"]
        x = self.first(torch.cat([self.drop(x, self.settings.pathway_dropout, noise) for x in xs], 1)).tanh()
        x = self.second(self.drop(x, self.settings.dropout, noise)).tanh()
        return self.output(torch.cat([x, blocks["clinical"]], 1))[:, 0]

    @torch.no_grad()
    def after_step(self, blocks, rows, fresh_noise, step):
        if (step + 1) % self.settings.coding_every == 0:
            for weight in self.first.weight[:, : self.first.first_columns], self.second.weight:
                whole, sizes, losses = weight.clone(), weight.abs().flatten().sort().values, {}
                for cut in [0, *(sizes[int(share * len(sizes))].item() for share in (0.2, 0.4, 0.6, 0.8))]:
                    weight.copy_(nn.functional.softshrink(whole, cut))
                    losses[cut] = self.loss(blocks, rows, fresh_noise(), 0)
                weight.copy_(nn.functional.softshrink(whole, min(losses, key=losses.get)))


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
        encoder = self.chain("encoder", range(depth))
        decoder = self.chain("decoder", reversed(range(depth - 1)))
        self.network = nn.Sequential(encoder, decoder, self.linear("output"))

    def loss(self, blocks, rows, noise, epoch):
        return nn.functional.mse_loss(self.network(blocks["omics"]), blocks["omics"])


class Head(Plain):
    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        self.settings, self.hidden, self.output = settings, self.joined("hidden"), self.linear("output")

    def forward(self, blocks, noise):
        rate = self.settings.dropout if self.settings.input_dropout is None else self.settings.input_dropout
        x = torch.cat([self.drop(x, rate, noise) for x in blocks.values()], 1)
        return self.output(self.drop(self.hidden(x).tanh(), self.settings.dropout, noise))[:, 0]


class Vae(Plain):
    """The entangled VAE on the blocks "genes" and "mirna"; some rows may lack the second."""

    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        self.settings = settings
        edges = layout.pathways.edges
        shape = (layout.pathways.count, layout.widths["genes"])
        self.pathways = self.masked("encoders.0.pathways.linear", edges, shape)
        self.pathway_norm = self.norm("encoders.0.pathways.norm")
        self.mean, self.log_variance = self.joined("encoders.0.mean"), self.joined("log_variances.0")
        self.back = [
            nn.Sequential(self.linear(f"decoders.{i}.linear"), self.norm(f"decoders.{i}.norm"))
            for i in (0, 1)
        ]
        self.genes = self.masked("decoders.0.genes.linear", edges[::-1], shape[::-1])
        self.gene_norm = self.norm("decoders.0.genes.norm")

    def joint(self, blocks):
        return torch.cat([self.pathway_norm(self.pathways(blocks["genes"])).relu(), blocks["mirna"]], 1)

    def loss(self, blocks, rows, noise, epoch):
        return self.loss_and_mean(blocks, rows, noise, epoch)[0]

    def loss_and_mean(self, blocks, rows, noise, epoch):
        hidden = self.joint(blocks)
        mean, log_variance = self.mean(hidden), self.log_variance(hidden)
        code = mean + (log_variance / 2).exp() * (
            noise("normal", mean.shape) if noise else torch.randn_like(mean)
        )
        genes = self.gene_norm(self.genes(self.back[0](code).relu())).sigmoid()
        mirna = self.back[1](code).sigmoid()
        has = torch.as_tensor(rows.present["mirna"])
        error = nn.functional.binary_cross_entropy(genes, blocks["genes"], reduction="sum")
        error = error + nn.functional.binary_cross_entropy(mirna[has], blocks["mirna"][has], reduction="sum")
        divergence = -0.5 * (1 + log_variance - mean**2 - log_variance.exp()).sum()
        period = self.settings.epochs / self.settings.cycles
        beta = min(1, (epoch + 0.5) % period / period / self.settings.ratio) if self.settings.annealing else 1
        return (error + beta * divergence) / len(genes), mean


class SurvOmiVae(Vae):
    def __init__(self, weights, settings, layout):
        super().__init__(weights, replace(settings.pretrain, annealing=False), layout)
        self.head, self.vae_weight = Head(weights, settings, layout), settings.vae_weight
        self.pairs |= self.head.pairs

    def forward(self, blocks, noise):
        return self.head({"mean": self.mean(self.joint(blocks)), "clinical": blocks["clinical"]}, noise)

    def loss(self, blocks, rows, noise, epoch):
        vae, mean = self.loss_and_mean(blocks, rows, noise, epoch)
        risk = self.head({"mean": mean, "clinical": blocks["clinical"]}, noise)
        return self.vae_weight * vae + self.cox(risk, rows.time, rows.event)
