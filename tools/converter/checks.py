"""Refusals, and checks of the values that files hold."""

import json
import math
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

Tree = dict[str, Any]
Unchecked: TypeAlias = Any  # a value from a file, not yet validated
T = TypeVar("T")
RESTORE = "Restore it from a copy"


class Refusal(Exception):
    """Bad input. The message gives the cause and the cure."""

    names_file = False


@contextmanager
def file_context(path: Path) -> Iterator[None]:
    """Turns any error in the block into a refusal that names this file."""
    try:
        yield
    except Refusal as refusal:
        if refusal.names_file:
            raise
        message = str(refusal)
    except OSError as error:
        message = f"cannot be read: {error.strerror or error}. Check the path and its permissions"
    except KeyError as error:
        message = f"is incomplete: it lacks {shown(error.args[0])}. {RESTORE}"
    except (TypeError, ValueError, IndexError, AttributeError, ArithmeticError) as error:
        message = f"is damaged: {str(error)[:200]}. {RESTORE}"
    except RecursionError:
        message = f"is nested too deeply. {RESTORE}"
    else:
        return
    blamed = Refusal(f"{path}: {message}")
    blamed.names_file = True
    raise blamed


def shown(value: object) -> str:
    """Returns a repr of bounded length, however deeply the value nests."""
    short = reprlib.Repr()
    short.maxstring, short.maxlevel = 100, 2
    return short.repr(value)


def short_list(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:3]) + (f" and {len(listed) - 3} more" if len(listed) > 3 else "")


def read_json(path: Path) -> Tree:
    with file_context(path):
        tree = json.loads(path.read_bytes())
        if not isinstance(tree, dict):
            raise ValueError("it holds no JSON object")
        return tree


def unsupported(name: str, value: object, wanted: str) -> Refusal:
    return Refusal(
        f"its {name} is {shown(value)}, and Ingot needs {wanted}. "
        "Keep this model upstream, or train one that has that"
    )


def one_of(name: str, value: object, *allowed: T) -> T:
    if value not in allowed:
        raise unsupported(name, value, " or ".join(map(shown, allowed)))
    return next(each for each in allowed if each == value)


def integer(name: str, value: object, lowest: int, highest: int) -> int:
    if not isinstance(value, int) or not lowest <= value <= highest:
        raise unsupported(name, value, f"a whole number from {lowest} to {highest}")
    return int(value)


def number(name: str, value: object, lowest: float = -math.inf, highest: float = math.inf) -> float:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise unsupported(name, value, "a finite number")
    if not lowest <= value <= highest:
        raise unsupported(name, value, f"a number from {lowest:g} to {highest:g}")
    return value


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise unsupported(name, value, "text")
    return value


def listed(name: str, value: object, count: int | None = None) -> list[Any]:
    if not isinstance(value, list | tuple) or count not in (None, len(value)):
        raise unsupported(name, value, "a list" if count is None else f"a list of {count}")
    return list(value)


def triple(name: str, value: object, lowest: int, highest: int) -> list[int]:
    return [integer(name, item, lowest, highest) for item in listed(name, value, 3)]


def check_arguments(name: str, given: Tree | None, defaults: Tree, wanted: Tree) -> None:
    """`defaults` are the callee's, which hold where the plans are silent."""
    for key, value in (defaults | (given or {})).items():
        if key not in defaults:
            raise unsupported(f"{name}.{key}", value, "that left out")
        if key in wanted:
            one_of(f"{name}.{key}", value, wanted[key])
