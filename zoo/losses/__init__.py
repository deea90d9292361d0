"""Losses that say what they average over, so that the engine can average over all replicas."""

from zoo.losses.adversarial import AdversarialLoss, register_adversarial_loss
from zoo.losses.segmentation import Dice, PixelCrossEntropy, balanced_weights
from zoo.losses.term import LossTerm

__all__ = [
    "AdversarialLoss",
    "Dice",
    "LossTerm",
    "PixelCrossEntropy",
    "balanced_weights",
    "register_adversarial_loss",
]
