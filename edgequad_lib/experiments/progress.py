"""Showing how far a run has got."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from tqdm import tqdm

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.evaluation.task import task_from
from edgequad_lib.experiments.fitting import Outcome
from edgequad_lib.experiments.jobs import Job

#: A log file gets a line about the current epoch after this long without any line.
_QUIET_SECONDS = 15


class Progress:
    """Shows how far some jobs have got, on standard output.

    A terminal or a notebook shows one progress bar. A log file gets a line for each fit instead.
    """

    def __init__(self, jobs: Iterable[Job], cohorts: Mapping[str, Cohort], shown: bool) -> None:
        self.left = {job.fit_id: job.effort(cohorts[job.data]) for job in jobs}
        self.n_jobs, self.total, self.shown = len(self.left), sum(self.left.values()), shown
        self.started = self.last_line = time.monotonic()
        self.time_left = ""
        self.bar: tqdm | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Show the bar meanwhile, where the output can redraw a line."""
        self.started = time.monotonic()
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        if not (self.shown and self.left and (in_notebook or sys.stdout.isatty())):
            yield
            return
        layout = "{n}/{total} fits |{bar:20}| {elapsed}{postfix}"
        redraws = {"mininterval": 2 if in_notebook else 0.2, "miniters": 0}
        with tqdm(total=self.n_jobs, file=sys.stdout, bar_format=layout, **redraws) as self.bar:
            yield
        self.bar = None

    def say(self, text: str) -> None:
        """Print, unless progress is switched off."""
        self.last_line = time.monotonic()
        if not self.shown:
            return
        try:
            tqdm.write(text, sys.stdout)
            sys.stdout.flush()
        except BrokenPipeError:  # as after `| head`; the fits go on
            self.shown = False

    def epoch(self, job: Job, row: Mapping[str, float]) -> None:
        """Show that a fit is alive."""
        if self.bar is not None:
            self._draw(0, f"{job.labels['model']} is in epoch {row['epoch']}")
        elif time.monotonic() - self.last_line > _QUIET_SECONDS:
            loss = row.get("validation_loss", row.get("validation_ood_loss"))
            self.say(
                f"      {job}: epoch {row['epoch']}, "
                f"loss {row['train_loss']:.3f} (training), {loss:.3f} (validation)"
            )

    def finished(self, job: Job, outcome: Outcome) -> None:
        """Show how a fit ended."""
        del self.left[job.fit_id]
        remaining, elapsed = sum(self.left.values()), time.monotonic() - self.started
        seconds_left = remaining * elapsed / (self.total - remaining)
        self.time_left = f"about {_duration(seconds_left)} left" if self.left else ""
        if self.bar is not None:
            self._draw(1)
        if self.bar is None or outcome.cause:
            result = "; ".join(filter(None, [_result(outcome), self.time_left]))
            self.say(f"[{self.n_jobs - len(self.left)}/{self.n_jobs}] {job}: {result}")

    def _draw(self, n_finished: int, activity: str = "") -> None:
        assert self.bar is not None
        self.bar.set_postfix_str(", ".join(filter(None, [self.time_left, activity])), refresh=False)
        self.bar.update(n_finished)


def _result(outcome: Outcome) -> str:
    if outcome.cause:
        return f"FAILED, {outcome.cause}"
    if "scores" not in outcome.record:
        return f"done in {_duration(outcome.record['seconds'])}"
    headline = task_from(outcome.record).headline
    value = next(row[headline] for row in outcome.record["scores"] if row["part"] == "test")
    shown = "undefined" if value is None else f"{value:.3f}"
    return f"test {headline.upper()} {shown} in {_duration(outcome.record['seconds'])}"


def _duration(seconds: float) -> str:
    """Write a time as people say it."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
