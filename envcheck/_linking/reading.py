"""Reads a source module as closely as it must: in outline while nothing is suspect, and else from its syntax tree."""

from __future__ import annotations

import functools
import re
import sys
from typing import TYPE_CHECKING

from envcheck._linking.expressions import Imported
from envcheck._linking.failure import ImportFailure
from envcheck._linking.modules import Module, absolute
from envcheck._linking.names import parse, parse_start
from envcheck._linking.outline import BLOCK, STEP, skeleton, text_of
from envcheck._linking.statements import Execution

if TYPE_CHECKING:
    from envcheck._linking.imports import Frame, Walk

_parse_block = functools.lru_cache(maxsize=64)(parse)


class Reading:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._used: dict[str, bool] = {}
        self._is_newer = walk.finder.interpreter.version[:2] > sys.version_info[:2]

    def run(self, frame: Frame) -> None:
        module, needs = frame.module, frame.needs
        if not frame.exact and self._passes_in_outline(module):
            return
        source = self._walk.system.read(module.path) or b""
        # Most failures lie above the first definition, and that much is quick to parse.
        head = re.split(rb"\n(?:def |class |@)", source, maxsplit=1)[0]
        for text in (head, source) if len(head) < len(source) // 2 else (source,):
            if tree := parse(text) or (parse_start(text) if text is source and self._is_newer else None):
                frame.exact, frame.needs = True, needs
                Execution(self._walk, module).run_module(tree)
                # An exact frame also looks for what rescues an import at run time.
                if text is head and module.name != "__main__" and self._passes_in_outline(module):
                    return

    def _passes_in_outline(self, module: Module) -> bool:
        try:
            return self._run_outline(module)
        except ImportFailure:
            return False

    def _run_outline(self, module: Module) -> bool:
        """False if it must be read exactly."""
        facts = self._walk.sources.outline(module)
        if self._walk.frame.top in self._walk.requirements.unmet_in and self._walk.sources.may_check_version(module):
            return False
        execution = None
        for step in facts["steps"].split(STEP):
            if step.startswith(BLOCK):
                execution = execution or self._execution(module, facts["aliases"])
                if tree := _parse_block(step):
                    execution.run_module(tree)
            elif " " in step:
                target, *names = step.split()
                if name := absolute(target, module) if target[0] == "." else target:
                    self._walk.require_names(name, names, None)
            elif step:
                self._walk.require(step, None)
        if all(map(self._can_use, facts.get("uses", "").split())):
            return True
        # Most such uses are under a condition, which the module's skeleton is enough to show.
        if tree := parse(skeleton(text_of(self._walk.system.read(module.path) or b""))):
            Execution(self._walk, module).run_module(tree)
        return tree is not None

    def _execution(self, module: Module, aliases: dict[str, str]) -> Execution:
        execution = Execution(self._walk, module)
        for alias, name in aliases.items():
            execution.scope[alias] = self._walk.constants.get(name, Imported(name, "." not in name))
        return execution

    def _can_use(self, use: str) -> bool:
        if use not in self._used:
            owner, _, name = use.rpartition(".")
            module = self._walk.finder.find(owner) if "." not in owner or self._can_use(owner) else None
            self._used[use] = self._used.get(owner, True) and not (
                module and self._walk.names.has(module, name) is False
            )
        return self._used[use]
