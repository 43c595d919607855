"""Time and memory of one fit as a simulated cohort grows. ``edgequad`` trains for one epoch."""

import json
import resource
import subprocess
import sys
import tempfile

import pandas as pd

from edgequad_lib import load_cohort, train
from edgequad_lib.experiments.planning import make_plan
from edgequad_lib.experiments.runs import Run

SIZES = [(870, 116), (8700, 116), (870, 400)]


def fit(model, n_subjects, n_regions):
    cohort = load_cohort(atlas=f"custom{n_regions}", data_options=f"n_subjects={n_subjects}")
    settings = {"dataset": cohort, "model": model, "seeds": 42, "epochs": 1, "baselines": False}
    with tempfile.TemporaryDirectory() as out:
        train(device="cpu", out=out, progress=False, **settings)
        seconds = Run(out).fits["cpu_seconds"].item()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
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
