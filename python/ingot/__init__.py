"""Trains and runs Ingot's networks. docs/python.md is the manual."""

from ingot._errors import Error, IngotWarning, InputError, OutOfMemoryError
from ingot._library import version
from ingot._model import Model, Session, load
from ingot._results import Camera, Face, Landmarks, RoadObject
from ingot._training import Run, train

__version__ = version()
__all__ = [
    "Camera",
    "Error",
    "Face",
    "IngotWarning",
    "InputError",
    "Landmarks",
    "Model",
    "OutOfMemoryError",
    "RoadObject",
    "Run",
    "Session",
    "load",
    "train",
]
