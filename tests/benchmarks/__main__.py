"""Write the tables of some benchmarks into a folder."""

import argparse
from importlib import import_module
from pathlib import Path

NAMES = "precision operations steps workers scaling tangent permutations report edge_lists"

parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("names", nargs="*", default=NAMES.split())
arguments = parser.parse_args()
arguments.folder.mkdir(parents=True, exist_ok=True)
for name in arguments.names:
    table = import_module(f"tests.benchmarks.{name}").measure()
    table.to_csv(arguments.folder / f"{name}.csv", index=False)
    print(table.to_string(index=False), end="\n\n", flush=True)
