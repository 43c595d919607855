"""What a run prints while it works. All of it goes to standard output, as plain lines."""

import time
from collections.abc import Iterable, Mapping

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.experiments.fitting import Outcome
from edgequad_lib.experiments.jobs import Job

_QUIET_SECONDS = 15


def duration(seconds: float) -> str:
    """Write a time as people say it."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Progress:
    """A line for each finished fit, with the time left, and for an epoch after a quiet spell."""

    def __init__(self, jobs: Iterable[Job], cohorts: Mapping[str, Cohort], shown: bool) -> None:
        self.left = {job.fit_id: job.effort(cohorts[job.data]) for job in jobs}
        self.n_jobs, self.total, self.shown = len(self.left), sum(self.left.values()), shown
        self.started = self.last_line = time.monotonic()

    def say(self, text: str) -> None:
        """Print, unless progress is switched off."""
        self.last_line = time.monotonic()
        if self.shown:
            print(text, flush=True)

    def epoch(self, job: Job, row: Mapping[str, float]) -> None:
        """Show that a fit is alive."""
        if time.monotonic() - self.last_line > _QUIET_SECONDS:
            loss = row.get("validation_loss", row.get("validation_ood_loss"))
            self.say(
                f"      {job}: epoch {row['epoch']}, "
                f"loss {row['train_loss']:.3f} (training), {loss:.3f} (validation)"
            )

    def finished(self, job: Job, outcome: Outcome) -> None:
        """Show how a fit ended."""
        del self.left[job.fit_id]
        result = f"FAILED, {outcome.cause}"
        if not outcome.cause:
            auc = next(row["auc"] for row in outcome.record["scores"] if row["part"] == "test")
            shown = "undefined" if auc is None else f"{auc:.3f}"
            result = f"test AUC {shown} in {duration(outcome.record['seconds'])}"
        remaining, elapsed = sum(self.left.values()), time.monotonic() - self.started
        pace = elapsed / (self.total - remaining)
        left = f"; about {duration(remaining * pace)} left" if self.left else ""
        self.say(f"[{self.n_jobs - len(self.left)}/{self.n_jobs}] {job}: {result}{left}")
