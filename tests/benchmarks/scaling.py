"""Time and memory of one fit as a simulated cohort grows. ``edgequad`` trains for one epoch."""

import json
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from edgequad_lib import load_cohort, train
from edgequad_lib.experiments.planning import make_plan
from edgequad_lib.experiments.runs import Run

SIZES = [(870, 116), (8700, 116), (870, 400)]


def peak_bytes():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, ru_maxrss starts from the parent's peak.
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def fit(model, n_subjects, n_regions):
    cohort = load_cohort(atlas=f"custom{n_regions}", data_options=f"n_subjects={n_subjects}")
    settings = {"dataset": cohort, "model": model, "seeds": 42, "epochs": 1, "baselines": False}
    with tempfile.TemporaryDirectory() as out:
        train(device="cpu", out=out, progress=False, **settings)
        seconds = Run(out).fits["cpu_seconds"].item()
    peak = peak_bytes()
    estimate = make_plan(settings).peak_memory()
    return {"seconds": seconds, "peak_gb": peak / 1e9, "estimated_gb": estimate / 1e9}


def measure():
    rows = []
    for model in ("edgequad", "logistic"):
        for n_subjects, n_regions in SIZES:
            command = [sys.executable, "-m", __spec__.name, model, str(n_subjects), str(n_regions)]
            measured = json.loads(subprocess.check_output(command))
            rows.append({"model": model, "subjects": n_subjects, "regions": n_regions, **measured})
    return pd.DataFrame(rows).round(2)


if __name__ == "__main__":
    print(json.dumps(fit(*sys.argv[1:])))
