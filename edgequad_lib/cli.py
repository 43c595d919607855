"""The ``edgequad`` command. It parses arguments; the library does the work."""

import argparse
import errno
import io
import os
import re
import sys
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import edgequad_lib
from edgequad_lib.errors import FitError, InputError, unknown
from edgequad_lib.experiments.settings import DATA, METHOD, SETTINGS, SPLITTING
from edgequad_lib.files import header_of, write_atomically
from edgequad_lib.memory import out_of_memory
from edgequad_lib.options import convert

_SUBJECTS = ("dataset", "participants", "id_column", "site_column", "data_options")
_NEW_SUBJECTS = (
    *_SUBJECTS,
    "label_column",
    "target_column",
    "group_column",
    "column_types",
    "include",
    "classes",
)
_PICKING = (
    "model",
    "atlas",
    "parcels",
    "connectivity",
    "objective",
    "recipe",
    "options",
    "protocol",
)
_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: "Make room on the disk, and run the command again.",
    errno.EDQUOT: "Make room within your quota, and run the command again.",
    errno.EROFS: "Copy the folder to a place where you may write.",
    errno.EACCES: "Change its permissions, or work on a copy.",
}
#: How the files of an earlier command are recognised.
_PROFILE_HEADER = "model,regions,device,graphs_per_second,.*"
_SCORES_HEADER = "metric,score,low,high,n"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 2 for unusable input, and 1 if a fit failed."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may be unable to show ± or a name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = _parse(sys.argv[1:] if argv is None else list(argv))
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: print("Warning:", text, file=sys.stderr)
            arguments.pop("run")(**arguments)
        sys.stdout.flush()
    except (InputError, FitError) as error:
        return _fail(error, 1 if isinstance(error, FitError) else 2)
    except MemoryError as error:
        return _fail(out_of_memory(error), 2)
    except BrokenPipeError:  # as after `| head`. Python would flush the output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        remedy = _REMEDIES.get(error.errno, "Check the path.")
        return _fail(f"{where}{error.strerror or error}. {remedy}", 2)
    except KeyboardInterrupt:
        print("Stopped. Finished fits are stored; the same command goes on.", file=sys.stderr)
        return 130
    return 0


def _fail(message: object, status: int) -> int:
    print(f"Error: {message}", file=sys.stderr)
    return status


def _parse(argv: list[str]) -> dict[str, Any]:
    parser = _Parser(prog="edgequad", description=edgequad_lib.__doc__)
    parser.add_argument("--version", action="version", version=edgequad_lib.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    flags: dict[str, list[str]] = {}

    def command(run: Any, settings: Mapping[str, str], switches: Mapping[str, str] = {}) -> Any:
        name, text = run.__name__.strip("_"), run.__doc__
        sub = commands.add_parser(
            name,
            help=text,
            description=text,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        sub.set_defaults(run=run)
        flags[name] = []
        for setting, meaning in {**settings, **switches}.items():
            flags[name].append(flag := "--" + setting.replace("_", "-"))
            sub.add_argument(
                flag, help=meaning, action="store_true" if setting in switches else "store"
            )
        return sub

    command(_train, SETTINGS)
    dry_run = {"dry_run": "list what is done and what remains, and fit nothing"}
    skip = {"skip": "another run, or a published one: leave out what is complete there"}
    benchmark = command(_benchmark, SETTINGS | skip, dry_run)
    benchmark.add_argument("config", help="a YAML file of settings")
    command(_inspect, DATA)
    picking = {
        **{name: f"which {name}, if the run holds several" for name in _PICKING},
        "name": "which training dataset, if the run holds several",
    }
    predicting = {
        **{name: DATA[name] for name in _NEW_SUBJECTS},
        "dataset": "the new subjects: a path, or a built-in cohort",
        "classes": "translates their labels into the model's classes: control=HC,patient=PD",
        "group_column": "the column of persons or families, who are resampled together",
        "match_ids": "whether a training subject's id marks a subject as in_training (true)",
        "same_sites": "whether sites that are only numbered are those of training: true or false",
        "check_order": "whether regions that seem to be in another order are refused (true)",
        "centre_scores": "whether each site's scores are centred, without its labels; this assumes "
        "that the site has about the training share of each class, or mean target (false)",
        "out": "the CSV of predictions to write; by default the table is printed",
        "scores": "a CSV to write the scores to, if the subjects have labels",
        **picking,
        "model": "which model, if the run holds several; NAME=package.module:factory imports that",
        "atlas": "which atlas, if the run holds several; or the label image that it used",
        "device": "cpu (the default) or cuda",
    }
    predict = command(_predict, predicting)
    predict.add_argument("folder", metavar="OUT", help="a run's out folder, or an exported model")
    exporting = {
        "out": "the folder to write the model into",
        **picking,
        "model": predicting["model"],
        **{name: f"export only the fits of this {name}" for name in ("seed", "fold")},
    }
    command(_export, exporting).add_argument("folder", metavar="RUN", help="a run's out folder")
    explaining = {
        "out": "the folder for edges.csv and the figures; by default OUT/explanation",
        **picking,
        **{name: f"explain only the fits of this {name}" for name in ("seed", "fold")},
        **{name: DATA[name] for name in _SUBJECTS},
        "dataset": "for fits of version 0.1.0 only: the data that they were fitted on",
    }
    command(_explain, explaining).add_argument("folder", metavar="OUT", help="a run's out folder")
    reporting = {
        "publish": "also copy the tables that hold no subject data into this folder",
        "reference": "your model: compare it with each other one, and adjust for just those tests",
    }
    public = {"public_labels": "publish the splits and all else that reveals subjects' labels too"}
    report = command(_report, reporting, public)
    report.add_argument("folder", metavar="OUT", help="a run's out folder")
    profiling = {
        "model": "names joined by commas; by default every network",
        "regions": "the atlas's size (116)",
        "options": METHOD["options"],
        "device": "auto (the default), cpu or cuda",
        "out": "a CSV to write",
    }
    command(_profile, profiling)

    if argv and not argv[0].startswith("-") and argv[0] not in flags:
        raise unknown("command", argv[0], flags)
    for word in argv[1:] if argv and argv[0] in flags else []:
        if word.startswith("--") and (flag := word.split("=")[0]) not in (
            *flags[argv[0]],
            "--help",
        ):
            raise unknown("flag", flag, flags[argv[0]])
    return vars(parser.parse_args(argv))


def _train(**settings: Any) -> None:
    """Fit one model on each split of a cohort."""
    _tune_allocator()
    _summarise(edgequad_lib.train(**settings).attrs["out"])


def _benchmark(config: str, dry_run: bool = False, **settings: Any) -> None:
    """Fit a grid of datasets, atlases, models and seeds."""
    _tune_allocator()
    table = edgequad_lib.benchmark(config, dry_run=dry_run, **settings)
    if not dry_run:
        if "skip" in settings and not Path(table.attrs["out"], "fits.csv").is_file():
            return print(f"Every fit is in {settings['skip']} already.")
        return _summarise(table.attrs["out"])
    shown = [name for name in {**DATA, **METHOD, **SPLITTING} if name in table]
    counts = table.groupby(shown, sort=False)["done"].agg(done="sum", remaining=lambda d: sum(~d))
    print(counts.reset_index().to_string(index=False))


def _tune_allocator() -> None:
    """Speed up training. This lasts as long as the process, so a library call does not do it."""
    from edgequad_lib.training.hardware import keep_freed_memory

    keep_freed_memory()


def _summarise(out: str) -> None:
    from edgequad_lib.experiments.runs import Run
    from edgequad_lib.reports.summary import summary_text

    print(f"\n{summary_text(Run(out))}\n\nResults are in {out}. For more: edgequad report {out}")


def _inspect(**settings: Any) -> None:
    """Show what is understood of a cohort, and what could mislead."""
    from edgequad_lib.cohorts.audit import audit

    print(audit(edgequad_lib.load_cohort(**settings)).text(full=True))


def _predict(
    folder: str,
    out: str | None = None,
    scores: str | None = None,
    match_ids: str = "true",
    same_sites: str | None = None,
    check_order: str = "true",
    centre_scores: str = "false",
    **settings: Any,
) -> None:
    """Apply a run's stored fits to new subjects, and score them if they have labels.

    This is no diagnostic device.
    """
    from edgequad_lib.spreadsheets import to_csv

    if "dataset" not in settings:
        raise InputError("predict needs the new subjects. Add --dataset PATH.")
    loading = {name: settings.pop(name) for name in _NEW_SUBJECTS if name in settings}
    if Path(settings.get("atlas", "")).is_file():
        loading["atlas"] = settings.pop("atlas")
    model = edgequad_lib.load_model(folder, **_picked(settings))
    columns = ",".join(f'"?{re.escape(name)}"?' for name in model.task.output_columns)
    _check_file(out, f"subject_id,{columns}(,(label|target),in_training)?")
    _check_file(scores, _SCORES_HEADER)
    cohort = model.load(**loading)
    by_id = convert("match_ids", match_ids, bool)
    table = model.predict(
        cohort,
        match_ids=by_id,
        same_sites=None if same_sites is None else convert("same_sites", same_sites, bool),
        check_order=convert("check_order", check_order, bool),
        centre_scores=convert("centre_scores", centre_scores, bool),
    )
    for subject, reason in cohort.excluded.items():
        print(f"Left out {subject}: {reason}", file=sys.stderr)
    if out is None:
        print(to_csv(table), end="")
    else:
        write_atomically(Path(out), to_csv(table))
        fits = "{model} on {dataset}, {atlas}".format_map(model.configuration)
        subjects = f"{cohort.name} (n = {len(cohort)})"
        print(f"Applied the fits of {fits} to {subjects}. The predictions are in {out}.")
    if "in_training" not in table and not scores:
        return
    try:
        scored = model.score(table, cohort.groups)
    except InputError as error:
        if scores:
            raise
        print(error, file=sys.stdout if out else sys.stderr)
        return
    if scores:
        write_atomically(Path(scores), to_csv(scored))
    text = model.score_text(table, scored, match_ids=by_id)
    if not model.is_export:
        text += "\nFor the report to show these, repeat the training command with --external."
    print(f"\n{text}", file=sys.stdout if out else sys.stderr)


def _export(folder: str, out: str | None = None, **which: Any) -> None:
    """Write a run's model for somebody else, with a model card and nothing of any one subject."""
    from edgequad_lib.reports.exporting import export_model

    if not out:
        raise InputError("export needs a folder to write into. Add --out DIR.")
    card = export_model(folder, out, **_picked(which))
    print(f"The model is in {out}. Read its model card before you share it: {card}")


def _picked(which: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the flags that pick a run's fits into the keywords of ``load_model``."""
    if "=" in which.get("model", ""):  # the user vouches for the code
        return {**which, "model": dict([which["model"].split("=", 1)])}
    return dict(which)


def _explain(folder: str, out: str | None = None, **which: Any) -> None:
    """Find the connections that go with a stored model's predictions."""
    from edgequad_lib.analysis.explain import explain

    loading = {name: which.pop(name) for name in _SUBJECTS if name in which}
    name, out = which.pop("name", None), out or str(Path(folder, "explanation"))
    cohort = None
    if loading:
        model = edgequad_lib.load_model(folder, dataset=name, **which)
        cohort = model.load(loading.pop("dataset", "simulated"), **loading)
    explanation = explain(folder, out, dataset=cohort, name=name, **which)
    strongest = explanation.edges[["region_a", "region_b", "weight", "same_sign"]].head(10)
    if (selected := explanation.selected) is not None:
        strongest = selected[["region_a", "region_b", "weight", "selected"]].head(20)
    print(strongest.round(4).to_string(index=False))
    print(
        f"\n{textwrap.fill(explanation.caption(), 100)}\n\nAll edges and the figures are in {out}."
    )


def _report(
    folder: str,
    publish: str | None = None,
    public_labels: bool = False,
    reference: str | None = None,
) -> None:
    """Write a run's report: one HTML page, and its tables as CSV, Markdown and LaTeX."""
    from edgequad_lib.experiments.runs import Run
    from edgequad_lib.reports.publishing import publish_tables
    from edgequad_lib.reports.report import Report

    run = Run(folder)
    if publish:  # first, because it also works on a read-only run
        omissions = publish_tables(run, Path(publish), public_labels)
        print(f"The tables are in {publish}", *omissions, sep="\n")
    if publish and not os.access(folder, os.W_OK):
        print(f"No report was written, because {folder} is read-only.")
    else:
        report = Report.of(run, reference)
        if reference is not None:
            for table in report.sections[0].tables.values():
                print(
                    table.cells.to_string(index=False),
                    textwrap.fill(table.caption, 100),
                    sep="\n\n",
                )
        print(f"The report is {report.write()}")
    if len(run.remaining):
        warnings.warn(
            f"The run is partial: {len(run.remaining)} fits remain. Repeat it to finish them.",
            stacklevel=1,
        )


def _profile(out: str | None = None, **settings: Any) -> None:
    """Measure each network's speed, memory and size on this machine."""
    from edgequad_lib.spreadsheets import to_csv
    from edgequad_lib.training.profiling import profile

    _check_file(out, _PROFILE_HEADER)
    _tune_allocator()
    table = profile(**settings)
    if out:
        write_atomically(Path(out), to_csv(table))
    print(table.to_string(index=False))


def _check_file(out: str | None, header: str) -> None:
    """Refuse to write over any file but one whose first line matches the pattern ``header``."""
    if not out or not Path(out).exists():
        return
    path = Path(out)
    if not path.is_file() or (path.stat().st_size and not re.fullmatch(header, header_of(path))):
        raise InputError(
            f"{out} exists, and is no earlier output of this command, so it will not be replaced. "
            "Choose another name, or move it away."
        )
