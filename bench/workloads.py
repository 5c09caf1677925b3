"""What the comparison with PyTorch times, and what Ingot aims for."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Workload:
    recipe: str
    shape: str
    classes: int | None = None
    # Targets, as ratios to the fastest peer on the device that the workload is listed for.
    min_speed: float | None = None
    max_memory: float | None = None

    def flags(self) -> list[str]:
        classes = [] if self.classes is None else ["--classes", str(self.classes)]
        return ["--shape", self.shape, *classes]


FOR_GPU = {
    "pnet": Workload("pnet", "1,1,144,176,144", 2, 4, 0.9),
    "unet": Workload("unet", "2,1,128,128,128", 4, 1.5, 0.8),
    "unet-hippocampus": Workload("unet", "9,1,40,56,40", 3, 1.5, 0.8),
    "unet-resenc": Workload("unet-resenc-m", "2,1,128,128,128", 4),
    "unet-2d": Workload("unet-2d", "12,1,512,512", 4),
    "phtrans-fine": Workload("phtrans-fine", "1,1,96,192,192", 14, 2, 0.8),
    "phtrans-coarse": Workload("phtrans-coarse", "1,1,64,64,64", 2, 2, 0.8),
    "star": Workload("star", "32,3,256,256", 98, 1.4, 0.8),
    "monouni": Workload("monouni", "8,3,512,960", 4, 1.3, 1),
    "anime-diffusion": Workload("anime-diffusion", "8,7,256,256", None, 1.3, 1),
}
FOR_CPU = {
    "unet": Workload("unet", "2,1,96,96,96", 4, 2),
    "unet-resenc": Workload("unet-resenc-m", "2,1,96,96,96", 4, 2),
    "unet-2d": Workload("unet-2d", "4,1,512,512", 4, 1.4),
    "pnet": Workload("pnet", "1,1,72,88,72", 2, 2),
    "phtrans-coarse": Workload("phtrans-coarse", "1,1,64,64,64", 2, 1.4),
    "star": Workload("star", "4,3,256,256", 98, 1.4),
    "monouni": Workload("monouni", "2,3,512,960", 4, 1.4),
    "anime-diffusion": Workload("anime-diffusion", "1,7,256,256", None, 1.4),
}
# These run only when they are named.
SMALL = {
    "unet-tiny": Workload("unet-tiny", "2,1,40,52,36", 3),
    "star-tiny": Workload("star-tiny", "16,3,64,64", 68),
    "pnet-hippocampus": Workload("pnet", "1,1,36,50,36", 2),
    "monouni-small": Workload("monouni", "2,3,128,256", 4),
    "anime-diffusion-small": Workload("anime-diffusion", "2,7,64,64"),
}


def workload_named(name: str, on_gpu: bool) -> Workload:
    """A workload that is not listed for this kind of device has no targets."""
    own = FOR_GPU if on_gpu else FOR_CPU
    return own.get(name) or replace((FOR_GPU | SMALL)[name], min_speed=None, max_memory=None)
