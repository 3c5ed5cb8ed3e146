"""The colours of classes and of numbers, the same in every picture. DOT needs them without matplotlib."""

import colorsys

import numpy as np

# The first seven are the set of Okabe and Ito, which colour-blind readers can tell apart.
_CLASSES = ("e69f00", "56b4e9", "009e73", "cc79a7", "0072b2", "d55e00", "f0e442", "8c6bb1", "8c6d31", "7f7f7f")
_GOLDEN_ANGLE = 0.381966  # Steps of the golden angle spread any number of hues evenly around the colour wheel.

NUMBER_COLOUR = np.array([0.2, 0.55, 0.8])
LINE_COLOUR = "#59636e"


def class_colour(code: int) -> np.ndarray:
    """Red, green and blue, from 0 to 1."""
    if code < len(_CLASSES):
        return np.array(list(bytes.fromhex(_CLASSES[code]))) / 255
    return np.array(colorsys.hls_to_rgb(code * _GOLDEN_ANGLE % 1, 0.45 + 0.1 * (code % 3), 0.6))


def tint(colour: np.ndarray, strength: float) -> str:
    """White at a strength of 0, and the colour itself at 1."""
    return "#" + bytes(round(255 * (1 - strength * (1 - part))) for part in colour).hex()
