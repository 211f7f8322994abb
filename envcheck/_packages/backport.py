"""importlib-metadata for Python 3.9, imported without changing the program that calls envcheck."""

import importlib.util
import sys
from importlib.machinery import PathFinder
from types import ModuleType


def import_privately() -> ModuleType:
    """Importing the backport adds its finder to sys.meta_path and disables the standard one; both are undone here.

    It is loaded under a name of our own, so the program's own import of it still has its usual effect.
    """
    found = importlib.util.find_spec("importlib_metadata")
    spec = found and importlib.util.spec_from_file_location(f"{__package__}.importlib_metadata", found.origin)
    if not (spec and spec.loader):
        raise ModuleNotFoundError("No module named 'importlib_metadata'", name="importlib_metadata")
    finders, standard_search = list(sys.meta_path), vars(PathFinder).get("find_distributions")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    finally:
        sys.meta_path[:] = finders
        if standard_search:
            PathFinder.find_distributions = standard_search  # type: ignore[method-assign]
    return module
