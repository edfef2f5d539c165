"""What the plain models share."""

from functools import partial

import numpy as np
import torch
from torch import nn

from raysurv.nn.rows import Rows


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

    cox = staticmethod(cox_loss)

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
        layer.first_columns = matrices[0].shape[1]
        for name, matrix, end in zip(names, matrices, ends, strict=True):
            self.pairs[f"{name}.weight"] = layer.weight, (slice(None), slice(end - matrix.shape[1], end))
        if bias is not None:
            layer.bias.data = torch.tensor(bias)
            self.pairs[f"{names[0]}.bias"] = layer.bias, slice(None)
        self.parts.append(layer)
        return layer

    def joined(self, name):
        return self.linear(
            *(
                key[:-7]
                for key in sorted(self.weights)
                if key.startswith(f"{name}.") and key.endswith("weight")
            )
        )

    def masked(self, name, edges, shape):
        layer = nn.Linear(*shape[::-1], bias=False)
        mask = torch.zeros(shape)
        at = tuple(torch.tensor(edges.copy()))
        mask[at] = 1
        layer.weight.data = torch.zeros(shape).index_put(at, torch.tensor(self.weights[f"{name}.weight"]))
        self.pairs[f"{name}.weight"] = layer.weight, at
        self.parts.append(layer)
        layer.register_buffer("mask", mask)
        return lambda x: x @ (layer.weight * layer.mask).T

    def norm(self, name):
        layer = nn.BatchNorm1d(len(self.weights[f"{name}.weight"]))
        for part in ("weight", "bias", "running_mean", "running_var"):
            getattr(layer, part).data = torch.tensor(self.weights[f"{name}.{part}"])
            self.pairs[f"{name}.{part}"] = getattr(layer, part), slice(None)
        self.parts.append(layer)
        return layer

    def drop(self, x, rate, noise):
        if noise is None:
            return nn.functional.dropout(x, rate, self.training)
        return x * (noise("uniform", x.shape) >= rate) / (1 - rate) if self.training else x

    def perceptron(self, name, activation, rate=None):
        """A function of (x, noise). Without a rate, it draws no noise."""
        depth = sum(key.startswith(f"{name}hidden.") and key.endswith("weight") for key in self.weights)
        hidden = [self.joined(f"{name}first"), *(self.linear(f"{name}hidden.{i}") for i in range(depth))]
        output = self.linear(f"{name}output")

        def through(x, noise):
            for layer in hidden:
                x = activation(layer(x)) if rate is None else self.drop(activation(layer(x)), rate, noise)
            return output(x)

        return through

    def after_step(self, blocks, rows, fresh_noise, step):
        pass

    def settle(self, blocks):
        pass

    def _named(self, of):
        return {
            name: of(t)[at].reshape(self.weights[name].shape).numpy() for name, (t, at) in self.pairs.items()
        }

    def values(self):
        return self._named(torch.Tensor.detach)

    def gradients(self):
        found = self._named(lambda tensor: tensor.grad if tensor.requires_grad else tensor)
        return {name: found[name] for name, (tensor, _) in self.pairs.items() if tensor.requires_grad}

    def loss(self, blocks, rows, noise, epoch):
        return self.cox(self(blocks, noise), rows.time, rows.event)


def train(model, settings, blocks, rows, seed, noise_at=lambda step: None, **options):
    """The usual loop on `torch.optim`. rows: with the outcomes in risk order. options: for the optimiser."""
    s, count, step, gain, objective = settings, len(rows), 0, 1, np.inf
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if s.optimizer == "adam":
        optimizer = torch.optim.Adam(weights, s.lr, weight_decay=s.l2, **options)
    else:
        nesterov = s.optimizer == "nesterov" and s.momentum > 0
        optimizer = torch.optim.SGD(
            weights, s.lr, s.momentum, weight_decay=s.l2, nesterov=nesterov, **options
        )
    for epoch in range(s.epochs):
        optimizer.param_groups[0]["lr"] = gain * s.lr / (1 + s.lr_decay * epoch)
        batches = [slice(None)]
        if s.batch_size:
            shuffled = np.tile(np.random.default_rng([seed, epoch]).permutation(count), 2)
            batches = [
                np.sort(shuffled[start : start + s.batch_size]) for start in range(0, count, s.batch_size)
            ]
        for picked in batches:
            present = {name: has[picked] for name, has in rows.present.items()}
            own = {name: block[picked] for name, block in blocks.items()}
            batch = Rows({}, rows.time[picked], rows.event[picked], present)
            optimizer.zero_grad()
            loss = model.loss(own, batch, noise_at(step), epoch)
            loss = loss + s.l1 * sum(weight.abs().sum() for weight in weights) if s.l1 else loss
            if s.lr_backoff < 1 and step % (10 * len(batches)) == 0:
                now = loss.item() + s.l2 / 2 * sum(
                    weight.detach().square().sum().item() for weight in weights
                )
                gain, objective = gain * (s.lr_backoff if now > 1.0001 * objective else 1), now
            loss.backward()
            optimizer.step()
            model.after_step(own, batch, partial(noise_at, step), step)
            step += 1
    model.settle(blocks)
