"""The `ingot` command, which hands the process over to the program."""

import os
import sys

from ingot._program import PROGRAM


def main() -> None:
    os.execv(PROGRAM, [str(PROGRAM), *sys.argv[1:]])


if __name__ == "__main__":
    main()
