"""The networks that predict a time."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import max_pool1d, pad

from plain.base import Plain


class DeepHit(Plain):
    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        self.settings, self.through = settings, self.perceptron("network.", torch.relu, settings.dropout)

    def chances(self, blocks, noise):
        return self.through(torch.cat(list(blocks.values()), 1), noise).softmax(1)

    def forward(self, blocks, noise):
        return -(
            self.chances(blocks, noise)
            @ torch.tensor(self.weights["middles"], device=next(self.parameters()).device)
        ).log()

    def loss(self, blocks, rows, noise, epoch):
        chances, time, event = self.chances(blocks, noise), rows.time, rows.event
        span, own = np.searchsorted(self.weights["ends"][:-1], time), np.arange(len(time))
        by_then = chances.cumsum(1)[:, span].T  # [i, j]: j's chance of an event by i's time
        likelihood = torch.cat([chances[own, span][event], 1 - by_then.diagonal()[~event]]).log().mean()
        pairs = event[:, None] & ((time > time[:, None]) | ((time == time[:, None]) & ~event))
        penalties = ((by_then - by_then.diagonal()[:, None]) / self.settings.sigma).exp()
        ranking = (penalties * torch.as_tensor(pairs).to(penalties)).sum() / max(pairs.sum(), 1)
        return self.settings.ranking * ranking - (1 - self.settings.ranking) * likelihood


class _Sequence(Plain):
    def __init__(self, weights, settings, layout):
        super().__init__(weights)
        self.settings = settings

    def adopt(self, name, parameter, shape=None):
        """Gives a parameter of one of torch's modules the named weight."""
        parameter.data = torch.tensor(self.weights[name]).view(shape or parameter.shape)
        self.pairs[name] = parameter, slice(None)

    def convolutions(self):
        s = self.settings
        layers = [
            nn.Conv1d(s.filters if i else 1, s.filters, s.kernel, padding="same")
            for i in range(s.convolutions)
        ]
        for i, layer in enumerate(layers):
            self.adopt(f"convolutions.{i}.weight", layer.weight)
            self.adopt(f"convolutions.{i}.bias", layer.bias)
        return nn.ModuleList(layers)

    def forward(self, blocks, noise):
        return -self.time(torch.cat(list(blocks.values()), 1), noise)[:, 0]

    def loss(self, blocks, rows, noise, epoch):
        s, time = self.settings, -self(blocks, noise)
        errors = time[rows.event] - torch.as_tensor(rows.time[rows.event] / self.weights["longest"]).to(time)
        squared = errors.square().sum() / max(len(errors), 1)
        cox = self.cox(-time, rows.time, rows.event)
        return s.cox_share * cox + s.mse_share * squared + s.output_penalty * time.square().mean()


class DeepOmicsSurv(_Sequence):
    def __init__(self, weights, settings, layout):
        super().__init__(weights, settings, layout)
        self.blocks, self.gain = self.convolutions(), nn.Parameter()
        self.adopt("positions.gain", self.gain, weights["positions.gain"].shape)
        self.attention = attention = nn.MultiheadAttention(settings.filters, settings.heads, batch_first=True)
        self.adopt("attention.inward.weight", attention.in_proj_weight)
        self.adopt("attention.inward.bias", attention.in_proj_bias)
        self.adopt("attention.outward.weight", attention.out_proj.weight)
        self.adopt("attention.outward.bias", attention.out_proj.bias)
        self.pooled = self.norm("pooled")
        self.dense = [
            (self.linear(f"dense.{i}.linear"), self.norm(f"dense.{i}.norm")) for i in range(settings.layers)
        ]
        self.output = self.linear("output")

    @torch.no_grad()
    def settle(self, blocks):
        self.eval()
        for norm in (self.pooled, *(norm for _, norm in self.dense)):
            norm.train().momentum = 1
        self(blocks, None)

    def time(self, x, noise):
        x, rate = x[:, None], self.settings.dropout
        for i, convolution in enumerate(self.blocks):
            y = max_pool1d((convolution(x) if i else convolution(x) * self.gain).relu(), 2, ceil_mode=True)
            y = (
                self.drop(y.mT.flatten(0, 1), rate, noise).view(y.mT.shape).mT
                if noise
                else self.drop(y, rate, None)
            )
            x = y + max_pool1d(x, 2, ceil_mode=True)
        x = x.mT
        x = self.pooled(self.attention(x, x, x, need_weights=False)[0].mean(1))
        for linear, norm in self.dense:
            x = self.drop(norm(linear(x).relu()), rate, noise)
        return self.output(x)


class Cnn(_Sequence):
    def __init__(self, weights, settings, layout):
        super().__init__(weights, settings, layout)
        self.blocks, self.dense = self.convolutions(), self.perceptron("dense.", torch.relu, settings.dropout)

    def time(self, x, noise):
        x = x[:, None]
        for convolution in self.blocks:
            x = max_pool1d(convolution(x).relu(), 2, ceil_mode=True)
        return self.dense(x.flatten(1), noise)


class Rnn(_Sequence):
    def __init__(self, weights, settings, layout):
        super().__init__(weights, settings, layout)
        self.rnn = nn.RNN(settings.chunk, settings.width, batch_first=True)
        self.output = self.linear("output")
        self.adopt("inward.weight", self.rnn.weight_ih_l0)
        self.adopt("inward.bias", self.rnn.bias_ih_l0)
        self.adopt("recurrent.weight", self.rnn.weight_hh_l0)
        self.rnn.bias_hh_l0.requires_grad_(False).zero_()

    def time(self, x, noise):
        steps = pad(x, (0, -x.shape[1] % self.settings.chunk)).view(len(x), -1, self.settings.chunk)
        return self.output(self.drop(self.rnn(steps)[1][0], self.settings.dropout, noise))
