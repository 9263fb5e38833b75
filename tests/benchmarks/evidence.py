"""Sums over all configurations: log Z, counts, elimination, and a loss beside pytorch-crf."""

import math

import numpy as np

import gramc
from benchmarks.measure import Figure, Table, installed, least, missing, race, timed

KAUFMAN = 952.648080  # log Z of the 32² Ising torus at its critical point
DOMINOES = 53060477521960000  # the tilings of 12×12, from OEIS A004003
BATCHES, LONGEST, TAGS = (64, 2000), 50, 22
GLASS = """
axis i periodic, j periodic
field s[i, j] in {-1, 1}
input across[i, j]
input down[i, j]
energy across[i, j] * s[i, j] * s[i, j+1] + down[i, j] * s[i, j] * s[i+1, j]
"""
CRF = """
param tags = 2
param W = zeros(tags, tags)
input scores[b, t, k]
field x[b, t] in {0..tags - 1}
"""
MASKED = (
    CRF
    + """input mask[b, t]
energy -mask[b, t] * scores[b, t, x[b, t]]
energy -mask[b, t+1] * W[x[b, t], x[b, t+1]]"""
)
PADDED = CRF + "energy -scores[b, t, x[b, t]]\nenergy -W[x[b, t], x[b, t+1]]"


def critical_ising():
    model = gramc.load("ising")
    data = {"i": 32, "j": 32, "beta": math.log(1 + math.sqrt(2)) / 2}
    model.evidence(data, sweeps=1, threads=1)
    for seed in range(3):
        seconds, found = timed(lambda seed=seed: model.evidence(data, seed=seed, threads=1))
        yield {
            "Seed": seed,
            "Seconds": Figure(seconds, most=5),
            "Claimed error": Figure(found.error, most=0.05),
            "Distance from Kaufman's": Figure(abs(found.log_z - KAUFMAN), most=0.05),
        }


def by_elimination():
    dominoes, glass, ising = gramc.load("dominoes"), gramc.compile(GLASS), gramc.load("ising")
    across, down = np.random.default_rng(0).choice([-1.0, 1.0], (2, 100, 8))
    assert dominoes.count({"i": 12, "j": 12}) == DOMINOES
    jobs = {
        "`count` of 12×12 dominoes": (lambda: dominoes.count({"i": 12, "j": 12}), 1),
        "`map` of a ±J 100×8 torus": (lambda: glass.map({"across": across, "down": down}), 0.1),
        "`mean` of a 6×6 torus": (lambda: ising.mean({"i": 6, "j": 6, "beta": 0.6}), 0.1),
    }
    for case, (job, most) in jobs.items():
        yield {"Case": case, "Seconds": Figure(least(job, 5), most=most)}


def losses(batch):
    import torch
    from torchcrf import CRF as TorchCRF

    torch.set_num_threads(1)
    torch.manual_seed(0)
    peer, scores = TorchCRF(TAGS, batch_first=True), torch.randn(batch, LONGEST, TAGS)
    torch.nn.init.zeros_(peer.start_transitions)
    torch.nn.init.zeros_(peer.end_transitions)
    tags, lengths = torch.randint(TAGS, (batch, LONGEST)), torch.randint(10, LONGEST + 1, (batch,))
    mask = torch.arange(LONGEST) < lengths[:, None]
    scores.requires_grad_()

    def theirs():
        scores.grad = peer.transitions.grad = None
        (found := peer(scores, tags, mask)).backward()
        return found.item(), scores.grad.numpy(), peer.transitions.grad.numpy()

    def step():
        """As in training, no call sees the weights of an earlier one."""
        peer.transitions.data += 1e-3 * peer.transitions.grad.sign()

    def ours(model, data):
        found = model.evidence(data, gradient=["scores", "W"], threads=1)
        slopes = found.likelihood_gradient
        return found.log_likelihood, slopes["scores"][..., :TAGS], slopes["W"][:TAGS, :TAGS]

    masked_model, padded_model = gramc.compile(MASKED), gramc.compile(PADDED)
    given, inside, known = scores.detach().numpy(), mask.numpy(), tags.numpy()

    def masked():
        data = {"tags": TAGS, "scores": given, "mask": inside, "x": known}
        value, *slopes = ours(masked_model, data | {"W": peer.transitions.detach().numpy()})
        return value + math.log(TAGS) * (~inside).sum(), *slopes  # padding may have any tag

    def padded():
        wide = np.full((batch, LONGEST, TAGS + 1), -np.inf)
        wide[inside, :TAGS], wide[~inside, TAGS] = given[inside], 0
        data = {"tags": TAGS + 1, "scores": wide, "x": np.where(inside, known, TAGS)}
        return ours(padded_model, data | {"W": np.pad(peer.transitions.detach().numpy(), (0, 1))})

    for case, job in (("A tag for padding", padded), ("A mask", masked)):
        for own, expected in zip(job(), theirs(), strict=True):
            np.testing.assert_allclose(own, expected, rtol=1e-4, atol=1e-3)  # its float32
        own, other = race([job, theirs, step], 30, enough=4)[:2]
        yield {
            "Case": f"{case}, {batch:,} sequences",
            "gramc, ms": own * 1e3,
            "pytorch-crf, ms": other * 1e3,
            "Times as fast": Figure(other / own, least=5),
        }


def evidence(_):
    yield Table("log Z of the critical 32² Ising torus, on one thread.", critical_ising())
    yield Table("Exact answers by elimination, the best of five.", by_elimination())
    yield from missing("torch", "torchcrf")
    if installed("torch") and installed("torchcrf"):
        yield Table(
            f"The loss and gradient of sequences of 10 to {LONGEST} sites and {TAGS} tags, "
            "on one thread.",
            (row for batch in BATCHES for row in losses(batch)),
        )
