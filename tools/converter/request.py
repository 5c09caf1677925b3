"""What the user asked for."""

from dataclasses import dataclass, field, fields
from pathlib import Path

from converter.checks import Refusal

TORCH_ENDINGS = (".pt", ".pth", ".pkl")


def companion_file(path: Path, part: str) -> Path:
    """Returns the name for an earlier stage's checkpoint, beside that of the model itself."""
    return path.with_suffix(f".{part}{path.suffix}")


@dataclass
class Request:
    source: Path
    destination: Path
    checkpoint: str | None
    orientation: str | None
    lowres: Path | None
    pnet: Path | None
    coarse: Path | None
    stage: str | None
    size: int | None
    ema: bool
    input_size: str | None
    heads: int | None
    file_ending: str | None
    renumber_labels: bool
    # Notes are printed only on success, so that a refusal is the only message.
    notes: list[str] = field(default_factory=list)

    @property
    def wants_torch_file(self) -> bool:
        return self.destination.suffix.lower() in TORCH_ENDINGS

    def allow_only(self, *options: str) -> None:
        for name in (option.name for option in fields(self)):
            value = getattr(self, name)
            given = value is not None and value is not False
            if given and name not in ("source", "destination", "notes", *options):
                flag = "--" + name.replace("_", "-")
                raise Refusal(f"{flag} does not apply to {self.source}. Leave it out")
