"""Shows a call's messages and progress."""

import sys
import time
from typing import TYPE_CHECKING, NoReturn

from ingot._errors import warn

if TYPE_CHECKING:
    from tqdm import tqdm

WARNING = "warning: "
QUIET_SECONDS = 1.0  # a shorter call shows no bar


class Console:
    """Warnings are always issued. Notes and progress go to standard error if `verbose`."""

    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose and sys.stderr is not None  # some embedding programs have none
        self._started = time.monotonic()
        self._bar: tqdm[NoReturn] | None = None
        self._task: tuple[str, int] | None = None

    def message(self, line: str) -> None:
        if line.startswith(WARNING):
            warn(line.removeprefix(WARNING))
        elif self.verbose:
            self.close()
            print(line, file=sys.stderr)

    def progress(self, unit: str, done: int, total: int, detail: str = "") -> None:
        if not self.verbose or time.monotonic() - self._started < QUIET_SECONDS:
            return
        if self._bar is None or self._task != (unit, total):
            from tqdm import tqdm

            self.close()
            is_live = sys.stderr.isatty() or "ipykernel" in sys.modules
            seconds = 0.1 if is_live else 10
            self._task = unit, total
            self._bar = tqdm(
                desc=unit, total=total or None, initial=done, leave=False, mininterval=seconds
            )
        self._bar.set_postfix_str(detail, refresh=False)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
