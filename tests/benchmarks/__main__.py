"""``python -m tests.benchmarks FOLDER [NAME ...]`` writes each benchmark's table into a folder."""

import sys
from importlib import import_module
from pathlib import Path

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for name in sys.argv[2:] or ["steps", "workers", "scaling", "tangent"]:
    table = import_module(f"tests.benchmarks.{name}").measure()
    table.to_csv(folder / f"{name}.csv", index=False)
    print(table.to_string(index=False), end="\n\n", flush=True)
