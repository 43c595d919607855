"""How a check calls a student's function, compares its answer, and says what is wrong."""

import copy
import functools
import inspect
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

#: A student's function, which may take and return anything.
Attempt = Callable[..., Any]


class Mistake(Exception):
    """An answer is wrong, and the message says how."""


def check(verify: Callable[..., str]) -> Callable[..., None]:
    """Make a function print its verdict and never raise, so that an unfinished lab runs to its end.

    The function raises a ``Mistake``, or returns what follows the word "Correct".
    """

    @functools.wraps(verify)
    def with_verdict(*arguments: Any) -> None:
        try:
            print(f"Correct: {verify(*arguments)}")
        except NotImplementedError as error:
            name = traceback.extract_tb(error.__traceback__)[-1].name
            print(f"Not yet: `{name}` still raises NotImplementedError.")
        except Mistake as mistake:
            print(f"Not yet: {mistake}")
        except Exception as error:
            print(f"Not yet: trying your code raised an error.\n{_traceback_of(error)}")

    return with_verdict


def _traceback_of(error: Exception) -> str:
    """Describe an error, without the lines of the check that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    others = [frame for frame in frames if Path(frame.filename).parent != Path(__file__).parent]
    return "".join([*traceback.format_list(others), *traceback.format_exception_only(error)])


def require(condition: Any, hint: str) -> None:
    if not condition:
        raise Mistake(hint)


def require_solved(task: int, its_check: Callable[..., None], *arguments: Any) -> None:
    """Check an earlier task that this one builds on, so that its faults are not blamed here."""
    try:
        inspect.unwrap(its_check)(*arguments)
    except Exception as error:
        raise Mistake(f"This task builds on Task {task}. Solve that first.") from error


def forbid(attempt: Attempt, shortcut: str) -> None:
    """Refuse an answer that calls the very function that the task is to write."""
    names = inspect.unwrap(attempt).__code__.co_names
    require(shortcut not in names, f"Write it yourself, without `{shortcut}`.")


def call(attempt: Attempt, *arguments: Any) -> Any:
    """Return what a function makes of copies of the arguments, which it must leave unchanged."""
    copies = copy.deepcopy(arguments)
    answer = attempt(*copies)
    require(answer is not None, "Your function returns nothing. Does it end with `return`?")
    for given, left in zip(arguments, copies, strict=True):
        if isinstance(given, np.ndarray | torch.Tensor):
            hint = "Your function changes an array that it was given. Work on a copy."
            require(close(left, given, tolerance=0), hint)
    return answer


def parts(answer: Any, count: int, hint: str) -> tuple[Any, ...]:
    """Return the values of an answer that should consist of several."""
    values = tuple(answer) if np.iterable(answer) else ()
    require(len(values) == count, hint)
    return values


def numbers(answer: Any) -> np.ndarray:
    """Return a number, a list, an array or a tensor as an array."""
    if isinstance(answer, torch.Tensor):
        answer = answer.detach().numpy()
    return np.asarray(answer, dtype=float)


def close(answer: Any, expected: Any, tolerance: float = 1e-5) -> bool:
    """Say whether an answer has the expected shape and values."""
    answer, expected = numbers(answer), numbers(expected)
    return answer.shape == expected.shape and np.allclose(answer, expected, tolerance, tolerance)


def require_shape(answer: Any, shape: tuple[int, ...], hint: str) -> None:
    found = numbers(answer).shape
    require(found == shape, f"{hint} The shape should be {tuple(shape)} here, and is {found}.")


def compare(
    answer: Any, expected: Any, hint: str, slips: Mapping[str, Any], tolerance: float = 1e-5
) -> None:
    """Require the expected answer.

    ``slips`` maps the hint for each common mistake to the answer that this mistake gives.
    Any other wrong answer gets ``hint``.
    """
    if close(answer, expected, tolerance):
        return
    for its_hint, slip in slips.items():
        require(not close(answer, slip, tolerance), its_hint)
    raise Mistake(hint)
