"""Text files, in the encodings that people and spreadsheets save them in."""

import codecs
import re
from pathlib import Path

from edgequad_lib.cohorts.readers.findings import file_size, unreadable
from edgequad_lib.cohorts.readers.settings import Limit
from edgequad_lib.errors import InputError

_MARKS = (  # UTF-32's little-endian mark begins with UTF-16's, so it is tried first
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
)


def read_text(path: Path, limit: Limit) -> tuple[str, str | None]:
    """Return a file's text with Unix line ends, and the separator that a ``sep=`` line declares."""
    limit.check(file_size(path))
    with unreadable("text"):
        text = _decode(path.read_bytes())
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").rstrip("\x1a")
    if "\0" in text:
        raise InputError("is not a text file: it holds binary data.")
    if text.startswith("version https://git-lfs"):
        raise InputError("is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if not text.strip():
        raise InputError("is empty.")
    if declared := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text):
        return text[declared.end() :], declared[1]
    return text, None


def _decode(content: bytes) -> str:
    for marks, encoding in _MARKS:
        if content.startswith(marks):
            return content.decode(encoding)
    even, odd = content[0:200:2], content[1:200:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if high.count(0) > len(high) / 2 and 0 not in low:
            return content.decode(encoding)
    for encoding in ("utf-8", "cp1252"):
        try:
            return content.decode(encoding)
        except UnicodeDecodeError:
            continue
    return content.decode("latin-1")
