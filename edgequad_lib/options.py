"""Options as people type them (``rank=8,dropout=0.1``), checked by pydantic against annotations."""

import ast
import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, TypeAdapter, ValidationError

from edgequad_lib.errors import InputError, choose, unknown


@dataclass(frozen=True)
class Range:
    """Inclusive limits of a number, for use in ``Annotated``."""

    low: float
    high: float = math.inf

    def __get_pydantic_core_schema__(self, kind: Any, handler: Any) -> Any:
        return handler(Annotated[kind, AfterValidator(self._check)])

    def _check(self, number: float) -> float:
        if self.low <= number <= self.high:
            return number
        if self.high == math.inf:
            raise ValueError(f"at least {self.low:g}")
        raise ValueError(f"from {self.low:g} to {self.high:g}")


Count = Annotated[int, Range(1)]
Whole = Annotated[int, Range(0)]
Weight = Annotated[float, Range(0)]
Positive = Annotated[float, Range(1e-12)]
Rate = Annotated[float, Range(0, 0.99)]
Fraction = Annotated[float, Range(0, 1)]

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
#: What a value should have been, by the first word of the type of pydantic's error.
_WANTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "string": "one name or path",
}


class Checked(BaseModel):
    """Frozen settings. Each value may be typed as text, and a wrong one is an ``InputError``."""

    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())

    def __init__(self, **given: Any) -> None:
        super().__init__(**convert_options(given, self.kinds(), "setting"))

    @classmethod
    def kinds(cls) -> dict[str, Any]:
        """Return each field's annotation."""
        return inspect.get_annotations(cls)

    @classmethod
    def meanings(cls) -> dict[str, str]:
        """Return the description of each field that has one. Those are the user's settings."""
        return {name: one.description for name, one in cls.model_fields.items() if one.description}


def parse_options(value: object, what: str = "options") -> dict[str, Any]:
    """Turn ``"a=1,b=x"``, a mapping or nothing into a dictionary. Text values stay text."""
    if value is None:
        return {}
    if isinstance(value, Mapping):
        return {str(name): item for name, item in value.items()}
    if not isinstance(value, str):
        raise InputError(f"{what} must be written name=value,name=value; got {value!r}.")
    parsed: dict[str, Any] = {}
    for pair in filter(str.strip, re.split(r",(?=[^,=]*=)", value.strip(", "))):
        name, equals, item = (part.strip() for part in pair.partition("="))
        if not (name and equals and item):
            raise InputError(f"{what} must be written name=value,name=value; got {pair!r}.")
        if name in parsed:
            raise InputError(f"{what} sets {name!r} twice. Keep one.")
        parsed[name] = item
    return parsed


def format_options(options: Mapping[str, object]) -> str:
    """Write options in the form that ``parse_options`` reads, sorted by name."""
    return ",".join(f"{name}={_as_text(value)}" for name, value in sorted(options.items()))


def option_parameters(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the options of a function or class: its parameters that have a default."""
    try:
        signature = inspect.signature(target, eval_str=True)
    except NameError:  # a user's annotation may name something imported for type checkers only
        signature = inspect.signature(target)
    return {name: p for name, p in signature.parameters.items() if p.default is not p.empty}


def option_defaults(target: Callable[..., Any]) -> dict[str, Any]:
    """Return the defaults of a function's options, as far as they are plain values."""
    defaults = {name: p.default for name, p in option_parameters(target).items()}
    return {name: value for name, value in defaults.items() if is_plain(value)}


def is_plain(value: object) -> bool:
    """Tell whether a value is a number, a truth value, text or None."""
    return type(value) in (bool, int, float, str, type(None))


def check_options(
    given: Mapping[str, object], *targets: Callable[..., Any], what: str = "option"
) -> dict[str, Any]:
    """Convert each option to the type that one of the ``targets`` declares for it.

    Raises
    ------
    InputError
        For an unknown name (with the nearest valid one), a wrong type or a number out of range.
    """
    kinds = {n: p.annotation for target in targets for n, p in option_parameters(target).items()}
    return convert_options(given, kinds, what)


def convert_options(
    given: Mapping[str, object], kinds: Mapping[str, Any], what: str = "option"
) -> dict[str, Any]:
    """Convert each option to its annotation in ``kinds``; any other name is an error."""
    for name in given:
        choose(what, name, kinds)
    return {name: convert(name, value, kinds[name]) for name, value in given.items()}


def options_for(target: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the options that ``target`` takes."""
    known = option_parameters(target)
    return {name: value for name, value in options.items() if name in known}


def convert(name: str, value: object, kind: Any) -> Any:
    """Convert one value to the annotation ``kind``: what its text spells, or else the text itself.

    >>> convert("depth", "1e1", Count), convert("depth", "none", Count | None)
    (10, None)
    >>> convert("name", "1e1", str), convert("sizes", "(8, 4)", Any)
    ('1e1', (8, 4))
    """
    readings = [_spelled(value)]
    if isinstance(value, str) or not isinstance(value, Iterable):
        readings.append(_as_text(value))
    for reading in readings:
        try:
            converted = _validator(kind).validate_python(reading)
        except ValidationError as error:
            failure = error
            continue
        if not (str(reading) in ("True", "False") and type(converted) in (int, float)):
            return converted  # pydantic alone would take true for the number 1
    raise _refusal(name, value, failure.errors()[0])


@cache
def _validator(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind, config={"allow_inf_nan": False, "arbitrary_types_allowed": True})


def _refusal(name: str, value: object, error: Mapping[str, Any]) -> InputError:
    """Put one of pydantic's errors into our words. A validator's own says what is wanted."""
    context = error.get("ctx", {})
    if isinstance(context.get("error"), InputError):
        return context["error"]
    if error["type"] == "literal_error":
        return unknown(name, value, re.split(", | or ", context["expected"].replace("'", "")))
    wanted = context.get("error") or _WANTED.get(error["type"].split("_")[0], "of another type")
    return InputError(f"{name} must be {wanted}; got {value!r}.")


def _spelled(value: object) -> object:
    """Read text as the number, truth value, None or tuple that it spells, if it does."""
    if type(value) is list:  # YAML leaves a list's items as text too
        return [_spelled(item) for item in value]
    if not isinstance(value, str):
        return value
    for read in [ast.literal_eval] if value.startswith("(") else [int, float]:
        with suppress(ValueError, SyntaxError):
            return read(value)
    return None if value.lower() == "none" else _WORDS.get(value.lower(), value)


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool | None) else str(value)
