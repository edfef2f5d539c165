"""The networks that classify at a horizon."""

from functools import reduce

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, leaky_relu, normalize

from plain.base import Plain


class _Classifier(Plain):
    def forward(self, blocks, noise):
        return self.verdicts(blocks, noise)[None][:, 0].sigmoid()

    def loss(self, blocks, rows, noise, epoch):
        horizon, total = self.weights["horizon"][0], 0
        positive = rows.event & (rows.time <= horizon)
        for block, logits in self.verdicts(blocks, noise).items():
            known = (positive | (rows.time >= horizon)) & rows.present.get(block, True)
            target = torch.as_tensor(positive[known]).to(logits)
            error = binary_cross_entropy_with_logits(logits[known, 0], target, reduction="sum") / max(
                known.sum(), 1
            )
            total = total + error * (self.fusion_weight if block is None else 1)
        return total


class Fnn(_Classifier):
    fusion_weight = 1

    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        self.through = self.perceptron("network.", leaky_relu, settings.dropout)

    def verdicts(self, blocks, noise):
        return {None: self.through(torch.cat(list(blocks.values()), 1), noise)}


class _Fused(_Classifier):
    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        self.settings, self.omics, self.fusion_weight = settings, layout.omics, settings.fusion_weight
        self.fusion = self.perceptron("fusion.", leaky_relu)

    def verdicts(self, blocks, noise):
        views = {
            name: self.view(i, blocks[name], blocks["clinical"], noise) for i, name in enumerate(self.omics)
        }
        chances = [torch.cat([torch.zeros_like(logit), logit], 1).softmax(1) for logit in views.values()]
        if self.settings.fusion == "outer":
            chances = [reduce(lambda a, b: torch.einsum("ri,rj->rij", a, b).flatten(1), chances)]
        return views | {None: self.fusion(torch.cat(chances, 1), noise)}


class Mdcadon(_Fused):
    def __init__(self, weights, settings, layout):
        super().__init__(weights, settings, layout)
        self.views = [
            self.perceptron(f"networks.{i}.", leaky_relu, settings.dropout) for i in range(len(self.omics))
        ]

    def view(self, i, x, clinical, noise):
        return self.views[i](torch.cat([x, clinical], 1), noise)


class Mocsc(_Fused):
    def __init__(self, weights, settings, layout):
        super().__init__(weights, settings, layout)
        self.views = [self.joined(f"linear.{i}") for i in range(len(self.omics))]

    def view(self, i, x, clinical, noise):
        return self.views[i](torch.cat([self.drop(x, self.settings.dropout, noise), clinical], 1))


class Mogonet(_Fused):
    """On its training rows only, through one normalised adjacency matrix for each layer."""

    def __init__(self, weights, settings, layout):
        super().__init__(weights, settings, layout)
        places = range(len(self.omics))
        self.layers = [[self.linear(f"graphs.{i}.layers.{j}") for j in range(3)] for i in places]
        self.outputs = [self.joined(f"graphs.{i}.output") for i in places]
        for i, name in enumerate(self.omics):
            x = torch.tensor(weights[f"anchors/{name}"].T)
            cosines = (normalize(x) @ normalize(x).T).fill_diagonal_(0)
            least = cosines.flatten().sort(descending=True).values[settings.neighbours * len(x) // 2 * 2 - 1]
            self.register_buffer(f"x{i}", x)
            self.register_buffer(
                f"graph{i}", normalize(cosines * (cosines >= least - 1e-6) + torch.eye(len(x)), 1)
            )

    def view(self, i, x, clinical, noise):
        x = self.get_buffer(f"x{i}")
        for layer in self.layers[i]:
            x = self.drop(leaky_relu(self.get_buffer(f"graph{i}") @ layer(x)), self.settings.dropout, noise)
        return self.outputs[i](torch.cat([x, clinical], 1))


class Denoising(Plain):
    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        self.settings = settings
        self.halves = {
            name: [self.perceptron(f"parts.{i}.{half}.", leaky_relu) for half in ("encoder", "decoder")]
            for i, name in enumerate(layout.omics)
        }

    def loss(self, blocks, rows, noise, epoch):
        total = 0
        for name, (encoder, decoder) in self.halves.items():
            code = encoder(self.drop(blocks[name], self.settings.corruption, noise), None).tanh()
            total = total + nn.functional.mse_loss(decoder(code, None), blocks[name])
            total = total + self.settings.sparsity * code.abs().sum(1).mean()
        return total
