"""What a reader learns on the way: notes, exclusions and bad files."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from edgequad_lib.errors import InputError


@dataclass
class Findings:
    """Collects the bad files, so that one message can list them all.

    Attributes
    ----------
    root : Path
        The folder that is being read; messages give paths relative to it.
    skip_bad : bool
        Exclude the subjects of bad files instead of stopping.
    """

    root: Path
    skip_bad: bool = False
    notes: list[str] = field(default_factory=list)
    excluded: dict[str, str] = field(default_factory=dict)
    bad: list[tuple[str, str, str]] = field(default_factory=list)

    def note(self, sentence: str) -> None:
        """Record something that was worked out, once."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def name(self, path: Path) -> str:
        """Return what messages call a file."""
        inside = path.is_relative_to(self.root)
        return path.relative_to(self.root).as_posix() if inside else path.name

    @contextmanager
    def checking(self, subject: str, source: str) -> Iterator[None]:
        """Record an ``InputError`` of the block against one subject's file, and go on."""
        try:
            yield
        except InputError as error:
            self.bad.append((subject, source, str(error)))

    def settle(self, *, nothing_left: bool = False) -> None:
        """Stop with every bad file found so far or, under ``skip_bad``, exclude their subjects."""
        if self.bad and (nothing_left or not self.skip_bad):
            sources = defaultdict(list)
            for _, source, cause in sorted(self.bad, key=lambda bad: bad[1]):
                sources[cause].append(source)
            lines = [f"  {', '.join(names)}: {cause}" for cause, names in sources.items()]
            skip = "" if nothing_left else ", or leave them out with the data option skip_bad=true"
            raise InputError(
                f"{count(len(self.bad), 'file')} in {self.root} cannot be used:\n"
                + "\n".join(lines)
                + f"\nRepair or remove the files{skip}."
            )
        for subject, source, cause in self.bad:
            self.excluded.setdefault(subject, f"bad file ({source}: {cause})")

    def nobody_left(self) -> NoReturn:
        """Stop, and say what became of the subjects."""
        self.settle(nothing_left=True)
        examples = {reason.partition(" (")[0]: reason for reason in self.excluded.values()}
        counts = Counter(reason.partition(" (")[0] for reason in self.excluded.values())
        listed = "; ".join(f"{n} for {examples[reason]}" for reason, n in counts.most_common())
        raise InputError(f"Every subject in {self.root} was excluded: {listed}.")


def count(number: int, noun: str) -> str:
    """Write a number with its noun: ``1 file``, ``2 files``."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


@contextmanager
def unreadable(what: str) -> Iterator[None]:
    """Turn the failure of a library that parses a binary format into an ``InputError``.

    Damaged files make such libraries raise almost any exception, hence the wide net.
    """
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError("cannot be opened: permission denied.") from error
    except Exception as error:
        detail = " ".join(str(error).split())[:100] or type(error).__name__
        raise InputError(f"is truncated, damaged or not {what} ({detail}).") from error


def file_size(path: Path) -> int:
    """Return the size of a file that exists and is not empty."""
    if not path.is_file():
        link = " It is a link whose target is missing; with DataLad, run `datalad get`."
        raise InputError(f"is not a readable file.{link if path.is_symlink() else ''}")
    if not (size := path.stat().st_size):
        raise InputError("is empty.")
    return size
