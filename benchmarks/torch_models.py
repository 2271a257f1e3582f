"""Our two trained models, written plainly in PyTorch, and started from our weights.

They skip what ours skip: a lone token's attention, and the last block's outputs that nothing reads.
"""

import math
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import roma
import torch
from flax import nnx
from torch import Tensor
from torch import nn as tn
from torch.nn import functional

from benchmarks.timing import Rival, eager
from manijax import nn

DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"


def tensor(array: Any) -> Tensor:
    return torch.from_numpy(np.array(array)).to(DEVICE)


def finished(result: Any) -> Any:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return result


def _layer(ours: Any) -> tn.Module:
    layer: Any
    if isinstance(ours, nnx.Linear):
        layer = tn.Linear(ours.in_features, ours.out_features)
        weight = ours.kernel[...].T
    else:
        layer = tn.LayerNorm(ours.scale.shape, ours.epsilon)
        weight = ours.scale[...]
    layer.load_state_dict({"weight": tensor(weight), "bias": tensor(ours.bias[...])})
    return layer


def _layers(ours: Any) -> tn.ModuleList:
    return tn.ModuleList(map(_layer, ours))


class _Block(tn.Module):
    def __init__(self, ours: Any) -> None:
        super().__init__()
        self.heads = ours.heads
        self.drop = tn.Dropout(ours.dropout)
        self.gelu = tn.GELU("tanh")
        self.qkv: Any
        self.norm, self.qkv, self.mix = _layers([ours.attention_norm, ours.qkv, ours.mix])
        norm, expand, contract = _layers([ours.feed_norm, ours.expand, ours.contract])
        self.feed = tn.Sequential(norm, expand, self.gelu, self.drop, contract, self.drop)

    def forward(self, h: Tensor, sees: Tensor | None = None, since: int = 0) -> Tensor:
        """The outputs of the tokens from ``since`` on."""
        if h.shape[1] == 1:
            values = slice(2 * h.shape[-1], None)
            mixed = functional.linear(self.norm(h), self.qkv.weight[values], self.qkv.bias[values])
        else:
            heads = self.qkv(self.norm(h)).unflatten(-1, (3, self.heads, -1))
            q, k, v = heads.permute(2, 0, 3, 1, 4)
            if since:
                h = h[:, since:]
                q = q[:, :, since:]
                sees = None if sees is None else sees[since:]
            mixed = (
                functional.scaled_dot_product_attention(q, k, v, sees).transpose(1, 2).flatten(2)
            )
        h = h + self.drop(self.mix(mixed))
        return h + self.feed(h)


class Projected(tn.Module):
    """Algorithm 1 on SO(3). It returns the mean squared error."""

    def __init__(self, ours: nn.Transformer) -> None:
        super().__init__()
        self.lifts, self.norms, self.readouts = map(
            _layers, (ours.lifts, ours.norms, ours.readouts)
        )
        self.blocks = tn.ModuleList(map(_Block, ours.blocks))
        index = np.arange(ours.width)
        angles = np.arange(200)[:, None] * 1000.0 ** (-2 * (index // 2) / ours.width)
        self.places = tensor(np.float32(np.sin(angles + index % 2 * np.pi / 2)))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        for lift, block, norm, readout in zip(self.lifts, self.blocks, self.norms, self.readouts):
            update = readout(norm(block(self.places[: x.shape[1]] + lift(x.flatten(2)))))
            x = roma.special_procrustes(x + update.view_as(x))
        return functional.mse_loss(x, y)


class AQuaMaM(tn.Module):
    """The published model, on grey images. It returns the classification loss."""

    def __init__(self, ours: Any) -> None:
        super().__init__()
        trunk = ours.trunk
        self.patch = ours.context.patch
        self.bins = ours.conditional.size
        self.embed, self.norm, self.output = _layers([trunk.embed, trunk.norm, ours.output])
        self.blocks = tn.ModuleList(map(_Block, trunk.blocks))
        self.tokens = tn.ModuleList(_layers(token.layers) for token in ours.coordinates)
        places = trunk.places[...], *(token.place[...] for token in ours.coordinates)
        self.places = tn.Parameter(tensor(np.vstack(places)))
        sees = np.tri(len(self.places), dtype=bool)
        sees[:, :-2] = True
        self.sees = tensor(sees)
        self.rates = tensor(np.float32(math.pi * 2.0 ** np.arange(6)))
        self.inner_edges = tensor(np.float32(abs(np.linspace(-1, 1, 2 * self.bins + 1)[1::2])))
        self.inner_edges -= 1 / self.bins

    def forward(self, images: Tensor, rotations: Tensor) -> Tensor:
        q = roma.rotmat_to_unitquat(rotations)
        q = torch.where(q[:, 3:] < 0, -q, q)[:, :3]
        patches = images[..., 0].unfold(1, self.patch, self.patch).unfold(2, self.patch, self.patch)
        h = self.embed(2 * patches.flatten(3).flatten(1, 2) - 1)
        tokens = [torch.zeros_like(h[:, 0])]
        for value, layers in zip(q.T[..., None], self.tokens):
            first, second, third = layers.children()
            code = torch.cat([value, (value * self.rates).sin(), (value * self.rates).cos()], -1)
            code = second(functional.gelu(first(code), approximate="tanh"))
            tokens.append(third(functional.gelu(code, approximate="tanh")))
        h = torch.cat([h, torch.stack(tokens, 1)], 1) + self.places
        for block in self.blocks:
            h = block(h, self.sees, -3 if block is self.blocks[-1] else 0)
        room = 1 - (q.square().cumsum(1) - q.square())
        logits = self.output(self.norm(h)).float()
        logits = logits.masked_fill(self.inner_edges.square() >= room[..., None], -math.inf)
        return 3 * functional.cross_entropy(logits.mT, ((q + 1) * (self.bins / 2)).long())


def training(model: tn.Module, batch: Any, steps: int, narrow: bool, compiled: bool) -> Rival:
    """AdamW with clipping, as ours. ``narrow`` is bfloat16. The result is the first loss."""
    model = model.to(DEVICE).eval()
    tensors = [tensor(a) for a in batch]
    first = model(*tensors).item()
    forward = torch.compile(model.train()) if compiled else model.train()
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def run() -> None:
        for _ in range(steps):
            optimiser.zero_grad()
            with torch.autocast(DEVICE, torch.bfloat16, enabled=narrow):
                loss = forward(*tensors)
            loss.backward()
            tn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
        finished(None)

    return replace(eager(run), result=first, jobs=steps)
