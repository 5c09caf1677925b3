"""Pickles as plain data.

Python's own unpickler is not used. This one follows the opcodes, and has no way to import a name or
to call one: whatever a pickle would construct becomes a `Call` that only records the request.
"""

import io
import mmap
import pickletools
import struct
from dataclasses import dataclass, field
from typing import IO, Any, cast

from converter.checks import Unchecked

ORDERED_DICT = "collections.OrderedDict"
LONGEST_NAME = 200  # so that repeating one cannot fill the memory


@dataclass(frozen=True)
class Global:
    name: str


@dataclass(eq=False)
class Call:
    """A call that a pickle asks for, with the items and state that it gives the result."""

    name: str
    arguments: tuple[Any, ...] = field(default=(), repr=False)
    items: dict[Any, Any] = field(default_factory=dict, repr=False)
    state: Any = field(default=None, repr=False)


@dataclass(eq=False)
class Persistent:
    """Stands for something that is stored outside the pickle."""

    key: Any = field(repr=False)


LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("STRING", "BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8"),
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BYTEARRAY8"),
}
CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


def call(callee: object, arguments: object) -> Call:
    if not isinstance(arguments, tuple):
        raise ValueError("its pickle has a call without arguments")
    return Call(callee.name if isinstance(callee, Global) else "an object", arguments)


def set_items(target: Unchecked, flat: list[Any]) -> None:
    items = target.items if isinstance(target, Call) else target
    for key, value in zip(flat[::2], flat[1::2], strict=True):
        # Hashing a nested key could overflow the stack, and no checkpoint needs one.
        items[key if isinstance(key, str | int) else None] = value


def load(stream: io.BytesIO | mmap.mmap, persistent: list[Persistent] | None = None) -> Unchecked:
    """Reads one pickle. Unlike a file, these streams allocate no more than they hold."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def pop(count: int) -> list[Any]:
        return [stack.pop() for _ in range(count)][::-1]

    def pop_marked() -> list[Any]:
        return pop(len(stack) - marks.pop())

    for opcode, value, _ in pickletools.genops(cast(IO[bytes], stream)):
        argument: Any = value
        match opcode.name:
            case name if name in LITERALS:
                stack.append(argument)
            case name if name in CONSTANTS:
                stack.append(CONSTANTS[name])
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                memo[argument] = stack[-1]
            case "MEMOIZE":
                memo[len(memo)] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "MARK":
                marks.append(len(stack))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(pop(int(opcode.name[-1]))))
            case "TUPLE" | "FROZENSET":
                stack.append(tuple(pop_marked()))
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "APPEND" | "APPENDS" | "ADDITEMS":
                added = pop(1) if opcode.name == "APPEND" else pop_marked()
                if not isinstance(stack[-1], Call):
                    stack[-1].extend(added)
            case "SETITEM" | "SETITEMS":
                added = pop(2) if opcode.name == "SETITEM" else pop_marked()
                set_items(stack[-1], added)
            case "GLOBAL":
                stack.append(Global(argument.replace(" ", ".")))
            case "STACK_GLOBAL":
                stack.append(Global(".".join(part[:LONGEST_NAME] for part in pop(2))))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                stack.append(call(*pop(3 if opcode.name == "NEWOBJ_EX" else 2)[:2]))
            case "BUILD":
                state = stack.pop()
                if isinstance(stack[-1], Call):
                    stack[-1].state = state
            case "BINPERSID":
                stack.append(Persistent(stack.pop()))
                if persistent is not None:
                    persistent.append(stack[-1])
            case "POP":
                stack.pop()
            case "POP_MARK":
                pop_marked()
            case "PROTO" | "FRAME" | "STOP":
                pass
            case name:
                raise ValueError(f"its pickle has the opcode {name}, which PyTorch does not write")
    return stack.pop()


def encoded(value: object) -> bytes:
    """Pickles a value with only the protocol 2 opcodes that torch.load(weights_only=True) knows."""

    def pairs(items: dict[Any, Any]) -> bytes:
        flat = b"".join(encoded(key) + encoded(item) for key, item in items.items())
        return b"(" + flat + b"u" if items else b""

    match value:
        case None:
            return b"N"
        case bool():
            return b"\x88" if value else b"\x89"
        case int() if -(2**31) <= value < 2**31:
            return b"J" + struct.pack("<i", value)
        case int():
            return b"\x8a\x08" + value.to_bytes(8, "little", signed=True)
        case float():
            return b"G" + struct.pack(">d", value)
        case str():
            return b"X" + struct.pack("<I", len(value.encode())) + value.encode()
        case tuple():
            return b"(" + b"".join(map(encoded, value)) + b"t"
        case list():
            return b"](" + b"".join(map(encoded, value)) + b"e"
        case dict():
            return b"}" + pairs(value)
        case Global(name):
            module, _, member = name.rpartition(".")
            return f"c{module}\n{member}\n".encode()
        case Persistent(key):
            return encoded(key) + b"Q"
        case Call(name, arguments, items, state):
            made = encoded(Global(name)) + encoded(arguments) + b"R" + pairs(items)
            return made if state is None else made + encoded(state) + b"b"
    raise TypeError(f"a {type(value).__name__} cannot be pickled")


def dumps(value: object) -> bytes:
    return b"\x80\x02" + encoded(value) + b"."


def as_dict(value: object) -> dict[Any, Any] | None:
    """The items of a dict or of any subclass of it, such as OrderedDict or yacs's CfgNode."""
    if not isinstance(value, Call):
        return value if isinstance(value, dict) else None
    if value.items:
        return value.items
    if len(value.arguments) != 1:
        return None
    if value.name == ORDERED_DICT and isinstance(pairs := value.arguments[0], list):  # Python 2's
        items: dict[Any, Any] = {}
        for key, item in pairs:
            set_items(items, [key, item])
        return items
    return as_dict(value.arguments[0])
