"""Pasted logs: a streaming reader, and the facts that environment dumps hold."""

from envcheck._sources.logs.dumps import Dump
from envcheck._sources.logs.packages import distribution_named
from envcheck._sources.logs.reader import read_blocks
from envcheck._sources.logs.search import Block, Pattern, any_of, patterns

__all__ = ["Block", "Dump", "Pattern", "any_of", "distribution_named", "patterns", "read_blocks"]
