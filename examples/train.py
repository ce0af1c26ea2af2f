"""Trains a small mixture of experts twice from one seed: with ops, compiled whole, and with torch's eager operators.

The model sums rows of an 8-bit table, routes each bag to two of eight experts, and scores one logit a row. The command
prints both losses, and exits 1 if they part or the model does not learn.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F

import ops

WORDS, WIDTH, BAG, EXPERTS, CHOSEN, CLASSES, BATCH = 500, 64, 6, 8, 2, 10, 256
TOLERANCE = 1e-3  # of a loss


def _embedding_bag(packed: torch.Tensor, words: torch.Tensor, per_sample_weights: torch.Tensor) -> torch.Tensor:
    table = torch.ops.quantized.embedding_bag_byte_unpack(packed.cpu()).to(packed.device)
    return F.embedding_bag(words, table, mode="sum", per_sample_weights=per_sample_weights)


TORCHS = SimpleNamespace(
    gather=torch.gather, scatter_add=torch.scatter_add, ge=torch.ge, embedding_bag_rowwise=_embedding_bag
)


class Mixture(torch.nn.Module):
    def __init__(self, kernels: Any, packed: torch.Tensor) -> None:
        super().__init__()
        self.kernels, self.packed = kernels, packed
        self.by_place = torch.nn.Parameter(torch.ones(BAG) / BAG)
        self.router = torch.nn.Linear(WIDTH, EXPERTS)
        self.experts = torch.nn.Linear(WIDTH, EXPERTS * WIDTH)
        self.head = torch.nn.Linear(WIDTH, CLASSES)

    def forward(self, words: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """The loss. A negative label is ignored."""
        kernels = self.kernels
        hidden = kernels.embedding_bag_rowwise(self.packed, words, per_sample_weights=self.by_place.expand_as(words))
        scores = self.router(hidden).softmax(1)
        chosen = scores.topk(CHOSEN).indices
        shares = kernels.gather(scores, 1, chosen)
        outputs = self.experts(hidden).view(-1, EXPERTS, WIDTH).tanh()
        picked = kernels.gather(outputs, 1, chosen[..., None].expand(-1, -1, WIDTH))
        load = kernels.scatter_add(torch.zeros_like(scores), 1, chosen, shares).mean(0)
        logits = self.head(hidden + (shares[..., None] * picked).sum(1)).log_softmax(1)
        likelihoods = kernels.gather(logits, 1, labels.clamp(min=0)) * kernels.ge(labels, 0)
        loss: torch.Tensor = load.square().sum() - likelihoods.mean()
        return loss


def train(kernels: Any, prepare: Callable[[Mixture], Any], device: str, steps: int) -> list[float]:
    """Each step's loss. A bag's class is that of its first word."""
    torch.manual_seed(0)
    table = torch.randn(WORDS, WIDTH)
    classes = table[:, :CLASSES].argmax(1).where(torch.rand(WORDS) > 0.1, -1).to(device)
    batches = torch.randint(WORDS, (steps, BATCH, BAG)).to(device)
    model = Mixture(kernels, ops.quantize_rowwise(table.to(device))).to(device)
    optimizer, loss_of = torch.optim.SGD(model.parameters(), lr=0.3), prepare(model)
    losses = []
    for words in batches:
        optimizer.zero_grad()
        loss = loss_of(words, classes[words[:, :1]])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--backend", default="inductor", help="torch.compile's (default: inductor)")
    parser.add_argument("--steps", type=int, default=40)
    options = parser.parse_args()

    def compiled(model: Mixture) -> Any:
        return torch.compile(model, backend=options.backend, fullgraph=True)

    ours = train(ops, compiled, options.device, options.steps)
    torchs = train(TORCHS, lambda model: model, options.device, options.steps)
    print("| step | ops, compiled | torch, eager |\n| ---: | ---: | ---: |")
    for step in sorted({*range(0, options.steps, 10), options.steps - 1}):
        print(f"| {step + 1} | {ours[step]:.6f} | {torchs[step]:.6f} |")
    widest = max(abs(our - their) for our, their in zip(ours, torchs, strict=True))
    print(f"\nThe losses differ by at most {widest:.1e}.")
    return 0 if widest < TOLERANCE and ours[-1] < ours[0] / 2 else 1


if __name__ == "__main__":
    sys.exit(main())
