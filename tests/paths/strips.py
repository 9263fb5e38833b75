"""Grids that fall apart into narrow strips, solved by a transfer matrix over a strip's columns."""

import itertools

import numpy as np
from scipy.special import logsumexp, softmax


class Strips:
    """`own[i, j, symbol]` costs a site, and `pair[a, b]` each two neighbours within a strip."""

    def __init__(self, own, pair, height):
        self.own, self.pair, self.height = own, pair, height
        self.columns = np.array(list(itertools.product(range(len(pair)), repeat=height)))
        self.step = pair[self.columns[:, None], self.columns[None]].sum(-1)
        by_strip = own.reshape(-1, height, *own.shape[1:])
        self.costs = sum(by_strip[:, row][..., self.columns[:, row]] for row in range(height))
        self.costs = self.costs + pair[self.columns[:, :-1], self.columns[:, 1:]].sum(-1)

    def energy(self, field):
        own = np.take_along_axis(self.own, field[..., None].astype(int), -1).sum()
        strips = field.reshape(-1, self.height, field.shape[1])
        down = self.pair[strips[:, :-1], strips[:, 1:]].sum()
        return own + down + self.pair[field[:, :-1], field[:, 1:]].sum()

    def minimum(self):
        return (self._messages(self.costs, self.step, np.min) + self.costs)[:, -1].min(-1).sum()

    def marginals(self):
        def soft_min(costs, axis):
            return -logsumexp(-costs, axis)

        before = self._messages(self.costs, self.step, soft_min)
        after = self._messages(self.costs[:, ::-1], self.step.T, soft_min)[:, ::-1]
        shares = softmax(-(before + self.costs + after), axis=-1)
        holds = self.columns[..., None] == np.arange(len(self.pair))
        return np.einsum("sjc,crq->srjq", shares, holds).reshape(self.own.shape)

    def fewest_errors(self, probabilities):
        """The least number of sites that legal labels can be expected to get wrong."""
        hard = np.where(np.isinf(self.pair), np.inf, 0)
        return Strips(1 - probabilities, hard, self.height).minimum()

    @staticmethod
    def _messages(costs, step, least):
        messages = np.zeros_like(costs)
        for j in range(1, costs.shape[1]):
            messages[:, j] = least((messages[:, j - 1] + costs[:, j - 1])[..., None] + step, 1)
        return messages
