"""The folder that a run goes into if ``out`` is not given."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.experiments.planning import Plan
from edgequad_lib.experiments.store import Store
from edgequad_lib.files import runs_folder
from edgequad_lib.spreadsheets import read_csv

#: If this share of the subjects keep their label, the rest were corrected, and the question stands.
_SAME_QUESTION = 0.9


def default_out(plan: Plan) -> Path:
    """Return ``runs/<dataset>-<atlas>-<model>``, with more words for another question.

    New fits take the place of a folder's earlier fits of the same dataset. So where those predict
    something else, the classes are added to the name, and then a number.
    """
    asked = [job.labels for job in plan.jobs.values() if not job.baseline]
    values = ({labels[name] for labels in asked} for name in ("dataset", "atlas", "model"))
    words = [min(one) if len(one) == 1 else "several" for one in values]
    cohorts = list(plan.cohorts.values())
    if len(cohorts) == 1:
        include = cohorts[0].include.replace("<", " lt ").replace(">", " gt ")
        words += [cohorts[0].target_column, include]
    folder, attempt = _folder(words), 1
    while _is_taken(folder, cohorts):
        folder = _folder([*words, *cohorts[0].classes[:3], str(attempt) if attempt > 1 else ""])
        attempt += 1
    return folder


def _folder(words: Iterable[str | None]) -> Path:
    return runs_folder() / re.sub(r"[^\w+-]+", "_", "-".join(filter(None, words))).strip("_")


def _is_taken(folder: Path, cohorts: Sequence[Cohort]) -> bool:
    stores = Store(folder), Store(Path(f"{folder}-study"))  # the study notebook adds this word
    return any(_holds_another_question(store, cohort) for store in stores for cohort in cohorts)


def _holds_another_question(store: Store, cohort: Cohort) -> bool:
    """Tell whether the folder has fits of a dataset of this name with other subjects or labels."""
    entries = store.manifest().values()
    digests = {entry["data"] for entry in entries if entry["labels"]["dataset"] == cohort.name}
    for digest in digests if cohort.classes else ():
        with suppress(OSError, ValueError, KeyError):  # a damaged table is written again
            then = read_csv(store.cohort_path(digest), ("subject_id", "label"))
            both = then.join(cohort.subjects["label"].rename("now"), on="subject_id", how="inner")
            if both.empty or (both["label"] == both["now"]).mean() < _SAME_QUESTION:
                return True
    return False
