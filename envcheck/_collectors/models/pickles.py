"""What a pickle needs in order to load, and what torch.load refuses of it under `weights_only`."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, Optional

from envcheck._collectors.models.loaders import Loaders, known_obstacle
from envcheck._python.lattice import is_constant, truth
from envcheck._python.models.loads import Load
from envcheck._python.questions import is_dotted_name
from envcheck._python.values import MORE, UNKNOWN, Module, Opaque, Value
from envcheck._record import Record
from envcheck._rules import is_release, release, rows
from envcheck._snapshot import Model, Obstacle

_CODE_ARGUMENTS = {(3, 11): 18, (3, 8): 16, (3, 0): 15}  # What types.CodeType takes, from each Python on.
_MOST_UNRESOLVED = 20
_CYTHON_HELPER = "__pyx_unpickle_"
_FORCE, _WAIVE = "TORCH_FORCE_WEIGHTS_ONLY_LOAD", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
_CHANGES_LOAD = ("add_safe_globals", _WAIVE)


def pickle_obstacles(loaders: Loaders, needs: dict[str, Any], model: Model, load: Optional[Load]) -> Iterator[Obstacle]:
    version = loaders.installed.interpreter.version
    if needs["protocol"] > (5 if version >= (3, 8) else 4):
        yield known_obstacle("protocol", protocol=needs["protocol"])
    taken = next(count for first, count in _CODE_ARGUMENTS.items() if version >= first)
    if needs["code_arguments"] not in (None, taken):
        yield known_obstacle("bytecode")
    if needs.get("compression") == "lz4":
        yield from loaders.absent("lz4", "its compression", "ValueError: LZ4 is not installed")
    names = [name for name in needs["names"] if ".".join(name) not in rows("model_features", "dill_names", str)]
    if names != needs["names"] and load and load.loader.name in ("pickle.load", "joblib.load"):
        yield known_obstacle("dill", loader=load.loader.name)
    by_cause: dict[object, Obstacle] = {}
    for each in islice(_unresolved(loaders, names), _MOST_UNRESOLVED):
        # A program can register a module under the name that the pickle gives.
        words = (*each.unless_words, "sys.modules")
        by_cause.setdefault((each.package, each.module), replace(each, unless_words=words))
    yield from by_cause.values()
    yield from _foreign_paths(loaders, needs["called"])
    yield from [] if by_cause else _scikit_learn(loaders, needs)
    yield from _operators(loaders, model.operators or ())


def _unresolved(loaders: Loaders, names: list[list[str]]) -> Iterator[Obstacle]:
    finder = loaders.installed.finder
    for module, qualified in names:
        top, name, need = module.partition(".")[0], qualified.partition(".")[0], f"{module}.{qualified}"
        if module == "dill.dill":  # Its unpickler knows this former name.
            module = "dill._dill"
        if module == "__main__":
            if not (name.startswith("__") and name.endswith("__")):  # Such as __dict__.
                yield known_obstacle("name-in-main", name=name)
        elif top == "__torch__" or not is_dotted_name(need):  # TorchScript's classes are in its archive.
            continue
        elif libraries := _bare_extensions(loaders, module):
            yield from _cython_helper(loaders, libraries, module, name)
        elif name.startswith(_CYTHON_HELPER) and (spec := finder.find(module)) and spec.kind == "extension":
            yield from _cython_helper(loaders, [spec.path], module, name)
        elif (spec := finder.find(module)) and spec.kind == "opaque" and top in finder.standard_names:
            yield Obstacle(need, "python", symptom=f"ModuleNotFoundError: No module named '{module}'")
        elif (failure := loaders.failure(f"from {module} import {name} as found\nfound")) and failure.fault:
            obstacle = loaders.obstacle(need, failure, loaders.owner(top))
            if f"cannot import name '{name}'" in (obstacle.symptom or ""):
                symptom = f"AttributeError: Can't get attribute '{name}' on <module '{module}'"
                obstacle = replace(obstacle, symptom=symptom)
            yield _with_doubt(loaders, obstacle, module, name)


def _bare_extensions(loaders: Loaders, module: str) -> list[str]:
    """Cython can register a package's module under its bare name."""
    distributions = loaders.installed.distributions
    if loaders.has(module) or module not in distributions.extension_names:
        return []
    return [path for name, paths in distributions.libraries.items() if name.startswith(f"{module}.") for path in paths]


def _cython_helper(loaders: Loaders, libraries: list[str], module: str, name: str) -> Iterator[Obstacle]:
    """It is a C function, so its name is text in the library. Of other names, the bytes prove nothing."""
    if name.startswith(_CYTHON_HELPER) and not any(loaders.installed.holds(path, name) for path in libraries):
        owner = loaders.installed.distributions.owner_name(libraries[0])
        yield Obstacle(f"{module}.{name}", owner, symptom=f"AttributeError: Can't get attribute '{name}'")


def _with_doubt(loaders: Loaders, obstacle: Obstacle, module: str, name: str) -> Obstacle:
    top = module.partition(".")[0]
    if obstacle.module == top and top not in rows("model_features", "writers", str):
        # It may be a module of the user's project, which the loading script has beside it.
        return replace(obstacle, module=module, is_sure=False, unless_words=("sys.path",))
    if top == "pandas" and f'"{module}", "{name}"' in loaders.source("pandas.compat.pickle_compat"):
        advice = "load it with pandas.read_pickle, which knows the old names"
        return replace(obstacle, is_sure=False, unless_words=("read_pickle",), advice=advice)
    return obstacle


def _foreign_paths(loaders: Loaders, called: list[str]) -> Iterator[Obstacle]:
    foreign = "PosixPath" if loaders.installed.interpreter.platform == "win32" else "WindowsPath"
    if any(name.startswith("pathlib.") and name.endswith(f".{foreign}") for name in called):
        yield known_obstacle("foreign-path", kind=foreign)


def _scikit_learn(loaders: Loaders, needs: dict[str, Any]) -> Iterator[Obstacle]:
    """Its estimators are restored without their constructor, and its trees by compiled code."""
    package, tree = loaders.owner("sklearn"), loaders.installed.finder.find("sklearn.tree._tree")
    for fields in (each.split(",") for each in needs["records"] if each.startswith("left_child,right_child")):
        for name in rows("model_features", "tree_fields", str):
            if tree and (name in fields) != loaders.installed.holds(tree.path, name):
                yield known_obstacle("tree-field", package, verb="have" if name in fields else "lack", name=name)
                return
    for module, name, attributes in needs["estimators"]:
        cls = loaders.value(module, name) if module.startswith("sklearn.") else UNKNOWN
        given = next((getattr(each, "args", None) for each in loaders.methods(cls, "__init__")), None)
        absent = {each.arg for each in (*given.args, *given.kwonlyargs)[1:]} - set(attributes) if given else set()
        for new in sorted(absent and absent & _read_to_predict(loaders, cls)):
            yield known_obstacle("estimator-attribute", package, name=name, attribute=new)
            return


def _read_to_predict(loaders: Loaders, cls: Value) -> set[str]:
    """The attributes that inference may read. Most parameters matter only to `fit`."""
    found: set[str] = set()
    pending = set(rows("model_features", "inference_methods", str))
    while pending:
        found |= pending
        nodes = (node for method in loaders.methods(cls, *pending) for node in ast.walk(method))
        attributes = (node for node in nodes if isinstance(node, ast.Attribute))
        pending = {node.attr for node in attributes if getattr(node.value, "id", None) == "self"} - found
    return found


def _operators(loaders: Loaders, operators: tuple[str, ...]) -> Iterator[Obstacle]:
    for namespace, operator in {each.partition("::")[0]: each for each in operators}.items():
        if namespace in rows("model_features", "operator_packages", str):
            yield from loaders.absent(namespace, f"the operator {operator}", f"Unknown builtin op: {operator}")


class Release(Record):
    version: str
    traits: tuple[str, ...] = ()
    opcodes: tuple[str, ...] = ()
    names: tuple[str, ...] = ()


class Torch:
    """The installed release. One that lies between two measured ones gets the benefit of the doubt."""

    def __init__(self, version: Optional[str]) -> None:
        table, series = rows("torch_load", "release", Release), release(version or "")[:2]
        earlier = [row for row in table if release(row.version) < series]
        up_to_next = table[: len(earlier) + 1]
        self.is_measured = len(earlier) < len(table) and is_release(version or "")
        self.traits = {trait for row in up_to_next if release(row.version) <= series for trait in row.traits}
        self.allowed = {each for row in up_to_next for each in (*row.opcodes, *row.names)}
        self.has_weights_only = series >= release(table[0].version)
        self.may_read_safetensors = not version or any("reads-safetensors" in row.traits for row in up_to_next)


def weights_only_obstacles(loaders: Loaders, needs: dict[str, Any], load: Optional[Load]) -> Iterator[Obstacle]:
    torch = Torch(loaders.version("torch"))
    # Where no call is known, TorchScript is taken to go to torch.jit.load.
    if not torch.has_weights_only or (load.loader.name != "torch.load" if load else needs.get("is_torchscript")):
        return
    is_forced = "can-be-forced" in torch.traits and _is_set(loaders, load, _FORCE)
    is_waived = "can-be-waived" in torch.traits and _is_set(loaders, load, _WAIVE)
    keywords = load.keywords if load else {}
    given, module = keywords.get("weights_only"), keywords.get("pickle_module")
    is_default = "is-default" in torch.traits and is_waived is False and module is None and MORE not in keywords
    if not (is_forced or (is_default if given is None else is_constant(given) and truth(given))):
        return
    obstacle = _refusal(torch, needs, module, has_both_variables=bool(is_forced and is_waived))
    if obstacle is None or (load and any(map(loaders.program_mentions, obstacle.unless_words))):
        return
    way_out = f"unset {_FORCE}" if is_forced else "load it with weights_only=False, if you trust the file"
    yield replace(
        obstacle,
        advice=f"{obstacle.advice}, or {way_out}" if obstacle.advice else way_out,
        is_sure=bool(load) and torch.is_measured and not loaders.libraries_change("torch", "load", *_CHANGES_LOAD),
        unless_words=() if load else obstacle.unless_words,
        unless_keyword="" if load or is_forced else "weights_only=False",
    )


def _refusal(torch: Torch, needs: dict[str, Any], module: object, has_both_variables: bool) -> Optional[Obstacle]:
    if has_both_variables and "refuses-both-variables" in torch.traits:
        return known_obstacle("both-variables", force=_FORCE, waive=_WAIVE)
    if isinstance(module, (Module, Opaque)):
        return known_obstacle("pickle-module")
    if needs.get("is_torchscript"):
        return known_obstacle("torchscript") if "refuses-torchscript" in torch.traits else None
    if opcode := next((each for each in needs["opcodes"] if each not in torch.allowed), None):
        obstacle = known_obstacle("opcode", opcode=opcode, protocol=needs["protocol"])
        return obstacle if needs["protocol"] != 2 else replace(obstacle, advice="")
    if name := next((each for each in map(".".join, needs["names"]) if each not in torch.allowed), None):
        return known_obstacle("global", name=name)
    return None


def _is_set(loaders: Loaders, load: Optional[Load], name: str) -> Optional[bool]:
    """None if the program may have given it any value."""
    variables = load.variables if load else {}
    value = variables[name] if name in variables else loaders.system.getenv(name)
    if MORE in variables or not (value is None or isinstance(value, str)):
        return None
    return (value or "").lower() in ("1", "y", "yes", "true")
