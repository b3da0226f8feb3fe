"""Strips trailing blanks from the files that are named."""

import sys
from pathlib import Path

for path in map(Path, sys.argv[1:]):
    path.write_text("".join(line.rstrip() + "\n" for line in path.read_text().splitlines()))
