"""What the readers of each kind of model ask of the installed packages."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Optional

from envcheck._collectors.installation import Installation
from envcheck._python.failure import Failure
from envcheck._python.outline.effects import last_name
from envcheck._python.questions import Questions, is_dotted_name
from envcheck._python.values import Value
from envcheck._record import Record
from envcheck._report import some
from envcheck._rules import dotted, family_of, fill, mapping, rows, satisfies
from envcheck._snapshot import Obstacle
from envcheck._snapshot.faults import MissingModule, RefusedHardware

_LONGEST_VALUE = 2000
_MOST_KEYS = 300


class Feature(Record):
    """A row of constraints/tables/model_features.toml."""

    name: str
    fails_in: str  # The releases of the obstacle's package that cannot read it.
    obstacle: Obstacle


def known_obstacle(key: str, package: Optional[str] = None, **values: object) -> Obstacle:
    """The one under that key in constraints/tables/model_features.toml, with its blanks filled in."""
    row = mapping("model_features", "obstacle", Obstacle)[key]
    need, advice, symptom = fill(row.need, values), fill(row.advice, values), row.symptom and fill(row.symptom, values)
    words = tuple(fill(word, values) for word in row.unless_words)
    return replace(row, package=package or row.package, need=need, advice=advice, symptom=symptom, unless_words=words)


class Loaders(Questions):
    def __init__(self, installation: Installation) -> None:
        # Without a program, the walk may have repeated imports from records, on which no obstacle may rest.
        super().__init__(installation.engine if installation.imports.causes.own_tops else installation.new_engine())
        self.system = installation.system
        self.installed = installation.installed
        self._own_tops = installation.imports.causes.own_tops

    def has(self, module: str) -> bool:
        return is_dotted_name(module) and self.installed.finder.find(module) is not None

    def owner(self, module: str) -> Optional[str]:
        spec = self.installed.finder.find(module)
        owner = spec and self.installed.owner(spec)
        return owner.name if owner else None

    def version(self, family: str) -> Optional[str]:
        if family == "python":
            return dotted(self.installed.interpreter.version)
        found = self.installed.distributions.by_name.values()
        return next((each.version for each in found if family in (each.name, family_of(each.name))), None)

    def program_mentions(self, word: str) -> bool:
        return self.installed.mentions(self._own_tops, word.strip(".("))

    def libraries_change(self, module: str, function: str, *words: str) -> bool:
        """Whether another package that has been imported replaces the function, or has one of the words in its code."""
        others = set(self.installed.sources_run) - {module, *self._own_tops}
        outlines = list(self.installed.outlines(others, f"{module}.{function}", *words))
        targets = (last_name(write.target) for outline in outlines for write in outline.writes_to(function))
        return module in targets or any(outline.mentions(word) for outline in outlines for word in words)

    def absent(self, module: str, why: str, symptom: str = "", *, is_sure: bool = True) -> Iterator[Obstacle]:
        if not self.has(module):
            symptom = symptom or f"ModuleNotFoundError: No module named '{module}'"
            yield Obstacle(why, module=module, symptom=symptom, is_sure=is_sure)

    def listed(self, features: Iterable[str]) -> Iterator[Obstacle]:
        """For the readers that are compiled, and so cannot be asked."""
        for row in rows("model_features", "feature", Feature):
            if row.name in features and satisfies(self.version(row.obstacle.package or ""), row.fails_in):
                yield row.obstacle

    def obstacle(self, need: str, failure: Failure, package: Optional[str]) -> Obstacle:
        """`package` is the one to blame where the failure names none."""
        cause = failure.fault and failure.fault.cause
        symptom = (cause and cause.symptom) or failure.symptom
        if isinstance(cause, MissingModule) and not cause.provider:
            return Obstacle(need, module=cause.name, symptom=symptom)
        provider = failure.fault and (failure.fault.provider or failure.fault.needer)
        cards = "" if isinstance(cause, RefusedHardware) else None
        return Obstacle(need, (provider and provider.package) or package, symptom=symptom, cards=cards)

    def refused_keys(self, file: str, data: dict[str, Any], callee: Value, package: str) -> Iterator[Obstacle]:
        """For `callee(**data)`. A failure counts only if it goes away with a key, which shows that the data is why."""
        kept = {key: value if len(ascii(value)) < _LONGEST_VALUE else ... for key, value in data.items()}

        def attempt(without: Iterable[str]) -> Optional[Failure]:
            given = {key: value for key, value in kept.items() if key not in without}
            return self.failure(f"callee(**{given!a})".replace("Ellipsis", "..."), callee=callee)

        first = failure = attempt(()) if len(kept) <= _MOST_KEYS else None
        refused: list[str] = []
        while failure and (failure.fault or failure.is_deliberate):
            words = re.findall(r"\w+", self.obstacle("", failure, package).symptom or "")
            if not (key := next((word for word in words if word in kept and word not in refused), None)):
                return
            refused.append(key)
            failure = attempt(refused)
        if first and refused and not failure:
            need = f"what {file} says under {some(refused)}"
            yield replace(self.obstacle(need, first, package), package=package)
