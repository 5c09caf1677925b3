"""The `ingot` command, which hands the process over to the program."""

import os
import sys

from ingot._program import PROGRAM, environment


def main() -> None:
    os.execve(PROGRAM, [str(PROGRAM), *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
