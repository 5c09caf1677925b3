"""Time a face through the Python package: in a small photograph, in a large one, and in a batch."""

import argparse
import statistics
import timeit
from collections.abc import Callable

import numpy as np

import ingot

SIDE = 320
BOX = np.array([60, 60, 260, 260])
BATCH = 64


def milliseconds(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    """The calls take turns, so that a busy moment of the machine affects them alike."""
    times = [[timeit.timeit(call, number=1) for call in calls] for _ in range(rounds + 1)]
    return [1e3 * statistics.median(own) for own in zip(*times[1:], strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a trained STAR")
    parser.add_argument("--device")
    parser.add_argument("--rounds", type=int, default=50)
    arguments = parser.parse_args()
    model = ingot.load(arguments.model, device=arguments.device, verbose=False)

    large = np.random.default_rng(0).integers(256, size=(2592, 3872, 3), dtype=np.uint8)
    small = large[1000 : 1000 + SIDE, 1000 : 1000 + SIDE].copy()
    in_small, in_large = milliseconds(
        [lambda: model.find_landmarks(small, BOX), lambda: model.find_landmarks(large, BOX + 1000)],
        arguments.rounds,
    )
    (batch,) = milliseconds(
        [lambda: model.find_landmarks_batch([small] * BATCH, [BOX] * BATCH)],
        max(arguments.rounds // 10, 1),
    )
    print(f"{model.device}. Milliseconds for each face:")
    print(f"{in_small:8.2f} in {SIDE}x{SIDE}")
    print(f"{in_large:8.2f} in 10 megapixels, or {in_large / in_small:.2f} times as long")
    print(f"{batch / BATCH:8.2f} in a batch of {BATCH}")


if __name__ == "__main__":
    main()
