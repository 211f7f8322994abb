"""One pass over a log, which keeps a bounded number of matches."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import BinaryIO, Optional

from envcheck._explain.matches import Frame, LogMatch, frames_in
from envcheck._explain.reading import FINDING
from envcheck._explain.symptoms import Symptom, load_symptoms, pattern_of
from envcheck._sources.logs.dumps import Dump
from envcheck._sources.logs.search import Block, Pattern, any_of, patterns, read_blocks

_MOST_MATCHES = 12  # Different ones, of one pattern.
_LONGEST_TAIL = 50_000
_MOST_TRIES = 20  # Matches of one pattern that are looked at, from each end of a block.
_EXCEPTION = Pattern(r"^[\w.]{0,100}(?:Error|Exception):[^\n]{0,300}")


def _matches_in(pattern: Pattern, block: Block) -> Iterator[LogMatch]:
    found = list(pattern.find(block))
    del found[_MOST_TRIES:-_MOST_TRIES]
    matches = (LogMatch(each, block) for each in found)
    return (match for match in matches if not re.search(any_of("quotations"), match.lead))


class Scan:
    def __init__(self, stream: BinaryIO, of_rules: Sequence[Symptom] = ()) -> None:
        self.failed = False  # Whether the text shows an error of any kind.
        self.empty = True
        self.last_exception: Optional[LogMatch] = None
        self._symptoms = [(row, pattern) for row in (*of_rules, *load_symptoms()) for pattern in row.compiled]
        self._seen: dict[Pattern, dict[str, LogMatch]] = defaultdict(dict)
        self._last_block = ""
        dump = Dump()
        for block in read_blocks(stream):
            dump.read(block)
            self._read(block)
        self.tail = self._last_block[-_LONGEST_TAIL:]
        self.snapshot = dump.snapshot()
        kept = (each for each in self._symptoms if not (self.snapshot.packages and each[0] in of_rules))
        self.symptoms = [(symptom, each) for symptom, form in kept for each in self._seen[form].values()]
        self.pasted = list(self._seen[FINDING].values())  # The findings of a report by envcheck itself.

    def _read(self, block: Block) -> None:
        self._last_block = block.text
        self.empty = self.empty and not block.text.strip()
        self.failed = self.failed or any(any(_matches_in(each, block)) for each in patterns("failures"))
        if exceptions := list(_EXCEPTION.find(block)):
            self.last_exception = LogMatch(exceptions[-1], block)
        for symptom, pattern in self._symptoms:
            self._look(pattern, block, symptom)
        self._look(FINDING, block)

    def _look(self, pattern: Pattern, block: Block, symptom: Optional[Symptom] = None) -> None:
        seen = self._seen[pattern]
        for match in _matches_in(pattern, block):
            key = re.sub(r"\d+", "", match.line)
            if key not in seen and (not symptom or symptom.fits(match)):
                if len(seen) == _MOST_MATCHES:
                    seen.popitem()  # The first ones stay, and the latest: a log ends with what stopped it.
                seen[key] = match

    @functools.cached_property
    def frames(self) -> list[Frame]:
        """Of all the tracebacks at the end of the log."""
        return frames_in(self.tail)

    def shows(self, symptom: str) -> bool:
        """Whether the end of the log, or a line that was kept, holds a check's symptom."""
        lines = "\n".join(match.line for _, match in self.symptoms)
        return any(_matches_in(Pattern(pattern_of(symptom)), Block(f"{lines}\n{self._last_block}")))
