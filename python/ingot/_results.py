"""What the models for photographs take and give. Pixels count from 0, with x to the right."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ingot._console import Console
from ingot._program import FilePath, run_program


@dataclass(frozen=True, eq=False)
class Landmarks:
    points: NDArray[np.float32]
    """A row of x and y for each landmark."""
    ellipses: NDArray[np.float32]
    """Each one's uncertainty: the major and minor axis, and the major's angle in degrees."""


@dataclass(frozen=True, eq=False)
class Face(Landmarks):
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, around the landmarks."""
    confidence: float


@dataclass(frozen=True, eq=False)
class Camera:
    """A camera whose axes are x to the right, y down and z forward, in metres."""

    projection: ArrayLike
    """KITTI's 3x4 P2, or a 3x3 intrinsic matrix."""
    ground: ArrayLike | None = None
    """The ground's normal, which a model that was trained with tilted cameras needs."""

    @classmethod
    def read(cls, calibration: FilePath, ground: FilePath | None = None) -> Self:
        """Reads a file of KITTI's or Rope3D's `calib`, and one of Rope3D's `denorm`."""
        paths = [calibration] if ground is None else [calibration, ground]
        (camera,) = run_program(["camera", *paths], Console(verbose=False))
        return cls(np.array(camera["projection"]), camera["ground"])


@dataclass(frozen=True)
class RoadObject:
    """The fields of a line in a KITTI label file."""

    name: str
    score: float
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, in pixels."""
    dimensions: tuple[float, float, float]
    """Height, width and length, in metres."""
    location: tuple[float, float, float]
    """The centre of the bottom face, in the camera's axes."""
    yaw: float
    alpha: float
