"""Train the ink network on simulated images, and write its weights. Needs PyTorch.

python packaging/ink/train.py --out core/retinalign/images/ink_weights.npz FONT_FILES...
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from drawings import example
from numpy.random import Generator
from retinas import retina
from torch import Tensor, nn
from torch.nn import functional

from retinalign.arrays import Array
from retinalign.images.ink_network import LAYERS, network_input

_SIDE, _BATCH = 144, 16
# Simulating a retina costs more than training on it, so each stays in a pool for a while.
_POOL, _FRESH_PER_STEP = 1500, 1
_PEAK_RATE, _RESUMED_PEAK_RATE = 6e-3, 6e-4
# Few pixels are ink, and missing one costs more than marking a neighbour.
_INK_WEIGHT = 2.5


def build() -> nn.ModuleDict:
    stages = nn.ModuleDict()
    for name, layers in LAYERS.items():
        stages[name] = nn.Sequential()
        for inputs, outputs, dilation in layers:
            convolution = nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)
            activation = [] if name == "scores" else [nn.BatchNorm2d(outputs), nn.ReLU()]
            stages[name].append(nn.Sequential(convolution, *activation))
    return stages


def resumed(weights: Path) -> nn.ModuleDict:
    """A written network. Its normalisation is already folded into its taps."""
    stages, stored = build(), np.load(weights)
    for name, layers in stages.items():
        for index, layer in enumerate(layers):
            taps, biases = (torch.from_numpy(stored[f"{name}.{index}.{part}"]).float() for part in ("taps", "biases"))
            layer[0].load_state_dict({"weight": taps.unflatten(2, (3, 3)), "bias": biases})
            del layer[1:2]
    return stages


def forward(stages: nn.ModuleDict, planes: Tensor) -> tuple[Tensor, Tensor]:
    """The same steps as `ink_scores`."""
    middle = stages["middle"](functional.max_pool2d(stages["fine"](planes), 2))
    middle = middle + functional.interpolate(stages["coarse"](functional.max_pool2d(middle, 2)), scale_factor=2.0)
    scores = stages["scores"](stages["merged"](middle))
    return functional.pixel_shuffle(scores[:, :4], 2), scores[:, 4:5]


def batch(pool: Sequence[Array], fonts: Sequence[str], random: Generator) -> tuple[Tensor, Tensor, Tensor]:
    images, inks, texts = zip(
        *(example(pool[index], _SIDE, fonts, random) for index in random.integers(len(pool), size=_BATCH)), strict=True
    )
    planes = torch.from_numpy(np.array([network_input(image) for image in images]))
    ink, text = (torch.from_numpy(np.array(maps, np.float32))[:, None] for maps in (inks, texts))
    return (
        planes.contiguous(memory_format=torch.channels_last),
        (functional.max_pool2d(ink, 2) > 0.25).float(),
        (functional.avg_pool2d(text, 4) > 0.3).float(),
    )


def loss_of(scores: Tensor, wanted: Tensor) -> Tensor:
    """Cross-entropy, with each marked example counted about equally, however small its marks."""
    area = wanted.mean(dim=(1, 2, 3), keepdim=True)
    weights = 1 + wanted * (_INK_WEIGHT * (0.05 / (area + 0.002)).sqrt().clamp(min=0.6) - 1)
    return functional.binary_cross_entropy_with_logits(scores, wanted, weights)


def weights_of(stages: nn.ModuleDict) -> dict[str, Array]:
    """Each layer's taps and biases, with its normalisation folded in."""
    found = {}
    for name, layers in stages.eval().items():
        for index, (convolution, *rest) in enumerate(layers):
            fused = nn.utils.fuse_conv_bn_eval(convolution, rest[0]) if len(rest) > 1 else convolution
            found[f"{name}.{index}.taps"] = fused.weight.detach().flatten(2).half().contiguous().numpy()
            found[f"{name}.{index}.biases"] = fused.bias.detach().half().numpy()
    stages.train()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fonts", nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=40_000)
    parser.add_argument("--resume", type=Path, help="weights to go on from")
    options = parser.parse_args()
    torch.manual_seed(0)
    random, stages = np.random.default_rng(options.steps), resumed(options.resume) if options.resume else build()
    stages, rate = stages.to(memory_format=torch.channels_last), _RESUMED_PEAK_RATE if options.resume else _PEAK_RATE
    pool = [retina(random) for _ in range(_POOL)]
    optimizer = torch.optim.AdamW(stages.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, options.steps, pct_start=0.05)
    recent = []
    for step in range(1, options.steps + 1):
        pool = pool[_FRESH_PER_STEP:] + [retina(random) for _ in range(_FRESH_PER_STEP)]
        planes, *wanted = batch(pool, options.fonts, random)
        losses = torch.stack([loss_of(*each) for each in zip(forward(stages, planes), wanted, strict=True)])
        optimizer.zero_grad()
        losses.sum().backward()
        optimizer.step()
        schedule.step()
        recent.append(losses.detach().numpy())
        if step % 500 == 0 or step == options.steps:
            print(f"Step {step}: loss of ink and of text {np.mean(recent[-500:], axis=0)}", flush=True)
            np.savez_compressed(options.out, allow_pickle=False, **weights_of(stages))


if __name__ == "__main__":
    main()
