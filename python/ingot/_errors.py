"""The package's exceptions and warnings."""

import inspect
import warnings


class Error(Exception):
    """Any failure in Ingot."""


class InputError(Error, ValueError):
    """A fault in a file, an image or a setting. The message gives the cause and the cure."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the GPU has too little memory."""


class IngotWarning(UserWarning):
    """A result may not be what was meant."""


def warn(message: str) -> None:
    """Warns at the caller's line. Unlike warnings.warn, it does so again for the next call."""
    frame = inspect.currentframe()
    assert frame
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "")
    warnings.warn_explicit(message, IngotWarning, frame.f_code.co_filename, frame.f_lineno, module)
