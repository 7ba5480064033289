"""Scenes with known truth, and the error measure."""

from .papers import detector_paper_frame, ggf_paper_scene
from .scene import Noise, Receiver, Scene, random_array, random_receiver, random_scene
from .scoring import align_columns, mixing_error
from .waveforms import KINDS, Source

__all__ = [
    "KINDS",
    "Noise",
    "Receiver",
    "Scene",
    "Source",
    "align_columns",
    "detector_paper_frame",
    "ggf_paper_scene",
    "mixing_error",
    "random_array",
    "random_receiver",
    "random_scene",
]
