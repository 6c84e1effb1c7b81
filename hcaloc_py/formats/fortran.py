"""Text as Fortran's list-directed READ takes it, which is how KRAKEN and SAGA read their inputs."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.tables import read_text

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[EeDd][+-]?\d+|[+-]\d+)?"
_WORD = re.compile(r"""'[^']*'|"[^"]*"|[,/!]|[^\s,/!]+""")


def read_lines(path: Path) -> list[str]:
    """DOS ends a text with Ctrl-Z."""
    return read_text(path).partition("\x1a")[0].rstrip().split("\n")


def real(word: str) -> float:
    """A word that matches NUMBER. Its exponent may have a D for the E, or no letter."""
    try:
        return float(word)
    except ValueError:
        return float(re.sub(r"[Dd]|(?<=[\d.])(?=[+-])", "e", word))


def _words(line: str) -> Iterator[str]:
    """With each `count*value` written out."""
    for word in _WORD.findall(line):
        repeated = re.fullmatch(r"(\d{1,6})\*(.*)", word)
        yield from [repeated[2]] * int(repeated[1]) if repeated else [word]


def leading_numbers(line: str) -> list[float]:
    numbers = []
    for word in _words(line):
        if re.fullmatch(NUMBER, word):
            numbers.append(real(word))
        elif word != ",":
            break
    return numbers


class Records:
    """Each read starts a new line, runs on until it has its values or meets a slash, and drops the line's rest."""

    def __init__(self, path: Path, mend: str) -> None:
        self.path, self.mend = path, mend
        self.lines = read_lines(path)
        self.taken = 0

    def fault(self, cause: str) -> HcalocError:
        return HcalocError(f"{self.path}, line {self.taken}: {cause}. {self.mend}")

    def line(self, what: str) -> str:
        if self.taken == len(self.lines):
            raise self.fault(f"the file ends before {what}")
        self.taken += 1
        return self.lines[self.taken - 1]

    def peek(self) -> str:
        """The next line that is neither blank nor a comment, which `line` then gives."""
        while self.taken < len(self.lines) and self.lines[self.taken].strip()[:1] in ("", "!"):
            self.taken += 1
        return self.lines[self.taken] if self.taken < len(self.lines) else ""

    def _items(self, what: str) -> Iterator[str]:
        """An empty item, between two commas, leaves its variable as it was."""
        separated = True
        while True:
            self.peek()
            for word in _words(self.line(what)):
                if word in ("/", "!"):
                    return
                if word != ",":
                    yield word
                elif separated:
                    yield ""
                separated = word == ","

    def words(self, what: str, count: int) -> list[str]:
        found = [word for _, word in zip(range(count), self._items(what))]
        return found + [""] * (count - len(found))

    def number(self, what: str, word: str, default: float | None = None) -> float:
        if not word and default is not None:
            return default
        if not (re.fullmatch(NUMBER, word) and math.isfinite(real(word))):
            raise self.fault(f"expected {what}, and found " + (ascii(word[:30]) if word else "too few values"))
        return real(word)

    def numbers(self, what: str, count: int, defaults: Sequence[float] = ()) -> list[float]:
        """`count` values that must be given, then one for each default."""
        fallbacks = [*[None] * count, *defaults]
        return [self.number(what, *pair) for pair in zip(self.words(what, len(fallbacks)), fallbacks)]

    def whole(self, what: str, number: float, low: int, high: int) -> int:
        if number % 1 or not low <= number <= high:
            raise self.fault(f"{what} must be a whole number from {low} to {high}, not {number:g}")
        return int(number)

    def count(self, what: str, low: int, high: int) -> int:
        return self.whole(what, self.numbers(what, 1)[0], low, high)
