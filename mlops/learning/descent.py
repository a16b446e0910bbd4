"""One round of local training: SGD on Poisson samples, with each row's gradient clipped and noised by Opacus."""

import warnings
from typing import Any

import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch.nn.utils import clip_grad_norm_, parameters_to_vector, vector_to_parameters

from mlops.learning.networks import Batch, Network
from mlops.learning.randomness import Randomness
from mlops.modelling.features import Numbers
from mlops.modelling.recipe import Recipe

_GRADIENTS_AT_ONCE = 2**24  # numbers; a larger sample is taken in parts

# The networks are too small to gain from more, and a worker shares its machine with the portal.
torch.set_num_threads(1)
warnings.filterwarnings("ignore", "Full backward hook is firing")  # inputs need no gradient


class _Optimizer(DPOptimizer):  # type: ignore[misc]
    """Opacus's own secure generator needs torchcsprng, which current PyTorch can't load."""

    random: Randomness

    def clip_and_accumulate(self) -> None:
        """Weights can be chosen so that one person's gradient overflows. No noise would hide a NaN in the sum."""
        for part in self.params:
            part.grad_sample = part.grad_sample.nan_to_num(0, 0, 0)
        super().clip_and_accumulate()

    def add_noise(self) -> None:
        for part in self.params:
            noise = self.random.normal(part.numel()) * self.noise_multiplier * self.max_grad_norm
            part.grad = (part.summed_grad.double() + torch.from_numpy(noise).view_as(part)).float()


def descend(recipe: Recipe, start: Numbers, rows: Batch, size: float, noise: float, random: Randomness) -> Numbers:
    """The weights after the recipe's steps. `size` is the number of rows as it was released, never the exact one."""
    own, network = recipe.settings, Network(recipe, random)
    parts = list(network.parameters())
    vector_to_parameters(torch.tensor(start), parts)
    anchors = [part.detach().clone() for part in parts]
    expected = max(own.sample_rate * size, 1)
    module: Any = network
    optimizer: Any = torch.optim.SGD(parts, own.learning_rate / expected)
    if recipe.private:
        module = GradSampleModule(network, loss_reduction="sum")
        optimizer = _Optimizer(
            optimizer, noise_multiplier=noise, max_grad_norm=own.clip, expected_batch_size=None, loss_reduction="sum"
        )
        optimizer.random = random
    at_once = max(1, _GRADIENTS_AT_ONCE // (len(start) if recipe.private else 1024))
    pull = own.learning_rate * own.proximal
    for _ in range(own.steps):
        chosen = torch.from_numpy(random.uniform(len(rows.targets)) < own.sample_rate).nonzero()[:, 0]
        *earlier, last = chosen.split(at_once)  # type: ignore[no-untyped-call]
        for some in earlier:
            module(rows.take(some)).backward()
            if recipe.private:
                optimizer.signal_skip_step()
                optimizer.step()
                optimizer.zero_grad()
        module(rows.take(last)).backward()
        if not recipe.private:
            clip_grad_norm_(parts, own.clip * expected)
        optimizer.step()
        optimizer.zero_grad()
        if pull:  # FedProx, as a proximal step: it reads no row, and can't overshoot
            for part, anchor in zip(parts, anchors, strict=True):
                part.data.lerp_(anchor, pull / (1 + pull))
    return parameters_to_vector(parts).detach().numpy()
