"""Trains a small transformer and a small convolutional net on `cuda`, under `exec`, and on `cpu`.

pip install torch && warplift exec python bench/pytorch_training.py
"""

import copy
import statistics
import sys
import time

import torch
from torch import nn

STEPS, BATCH, TOKENS, WIDTH, CLASSES = 8, 8, 32, 64, 50


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(CLASSES, WIDTH), nn.Embedding(TOKENS, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, 2, 4 * WIDTH, 0.0, "gelu", batch_first=True)
        self.layers, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(WIDTH, CLASSES)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(TOKENS))

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        states = self.layers(self.tokens(text) + self.places.weight, self.mask, is_causal=True)
        return self.head(states).flatten(0, 1)


def transformer() -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
    text = torch.randint(CLASSES, (BATCH, TOKENS + 1))
    return Transformer(), text[:, :-1].contiguous(), text[:, 1:].flatten()


def convolutional() -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    net = nn.Sequential(*stage(3, 16), *stage(16, 32), nn.Flatten(), nn.Linear(32 * 64, CLASSES))
    return net, torch.randn(BATCH, 3, 32, 32), torch.randint(CLASSES, (BATCH,))


def train(model: nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> tuple[list, list]:
    """Each step's loss and seconds."""
    optimiser, losses, seconds = torch.optim.AdamW(model.parameters(), 1e-3), [], []
    for _ in range(STEPS):
        started = time.perf_counter()
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), targets)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - started)
    return losses, seconds


def main() -> int:
    agree = True
    for make in (convolutional, transformer):
        torch.manual_seed(0)
        parts = make()
        found, seconds = train(*(copy.deepcopy(part).cuda() for part in parts))
        expected, baseline = train(*parts)
        apart = max(abs(x / y - 1) for x, y in zip(found, expected))
        agree &= apart < 1e-3
        step, own = (statistics.median(each[STEPS // 2 :]) for each in (seconds, baseline))
        print(
            f"{make.__name__}: loss {found[0]:.4f} to {found[-1]:.4f}, within {apart:.0e} of cpu's;"
            f" first step {seconds[0]:.1f} s, then {1000 * step:.0f} ms, {step / own:.1f}x cpu's",
            flush=True,
        )
    return not agree


if __name__ == "__main__":
    sys.exit(main())
