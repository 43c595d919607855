"""One grid on one worker and on two, start-up included."""

import tempfile
import time

import pandas as pd

from edgequad_lib import load_cohort, train


def measure():
    cohort, rows = load_cohort(), []
    settings = {"epochs": 8, "seeds": range(12), "baselines": False, "progress": False}
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as out:
            started = time.perf_counter()
            train(cohort, device="cpu", workers=workers, out=out, **settings)
            rows.append({"workers": workers, "fits": 12, "seconds": time.perf_counter() - started})
    return pd.DataFrame(rows).assign(ratio=lambda t: t["seconds"][0] / t["seconds"]).round(2)
