"""What tables of subjects and files of numbers share: their text, their separator, their cells."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import chardet

from edgequad_lib.cohorts.readers.context import unreadable
from edgequad_lib.errors import InputError

#: The cells of each line that has any, with the line's number.
Rows = list[tuple[int, list[str]]]
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Excel's code pages in Western Europe, Russia, China, Japan and Korea. Central Europe's is left
# out, because a short table cannot show whether it says Liège or Ličge.
_CODE_PAGES = ("cp1252", "cp1251", "gb18030", "cp932", "cp949")
_QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*"')


def read_text(path: Path) -> tuple[str, str | None, str]:
    """Return a file's text, the separator that a ``sep=`` line declares, and the encoding."""
    with unreadable("text"):
        content = path.read_bytes()
        encoding = chardet.detect(
            content,
            max_bytes=max(1, len(content)),
            include_encodings=UNICODE + _CODE_PAGES,
            compat_names=False,
        )["encoding"]
        if encoding is None or "\0" in (text := content.decode(encoding)):
            raise InputError("is not a text file: it holds binary data.")
    text = re.sub("\r\n?", "\n", text).replace("\ufeff", "").rstrip("\x1a")
    if text.startswith("version https://git-lfs"):
        raise InputError("is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if declared := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text):
        return text[declared.end() :], declared[1], encoding
    return text, None, encoding


def find_separator(sample: str) -> str:
    """Return the separator that cuts the most lines into the same number of cells.

    A space stands for any white space.
    """
    sample = _QUOTED.sub("x", sample)  # what is quoted has no vote
    sample = re.sub(",\t|\t,", ",", sample)  # nor have tabs that only align the commas
    lines = [line.lstrip() for line in sample.split("\n") if line.strip()]

    def votes(separator: str) -> int:
        widths = [len(split_line(line, separator)) for line in lines if separator in line.strip()]
        return max(Counter(width for width in widths if width > 1).values(), default=0)

    best = max("\t;|,", key=votes)
    most = len(lines) / 2
    only_decimal_commas = best == "," and all(
        re.fullmatch(r"[^,]+(,\d[^,]*)?", word) for word in sample.split()
    )
    if votes(" ") > most and (only_decimal_commas or votes(best) <= most):
        return " "
    return best


def split_line(line: str, separator: str) -> list[str]:
    """Return the cells of one line, without the spaces around them."""
    if separator == " ":
        line = " ".join(line.split())
    with unreadable("a table"):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def split_rows(text: str, separator: str) -> Rows:
    """Return the cells of every row. A quoted cell may hold separators and line breaks."""
    if separator == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    else:  # spaces may follow a closing quote
        text = re.sub(rf'(?m)(?<!")" +(?={re.escape(separator)}|$)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"opens a quotation on line {line} that does not end where its cell does ({error})."
        ) from error
    return rows
