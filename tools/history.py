"""Writes constraints/history/ anew from what tools/history_measure.py has measured.

Usage: python tools/history.py FOLDER [PACKAGE...], with Python 3.10 or later.
envcheck/_rules/history.py describes the format.
"""

import itertools
import json
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "constraints/history"
ADDED_SINCE = "2021"  # Few environments are old enough to lack a keyword or an attribute that came before.
MANY_RELEASES = 16
MANY_BORROWED = 5  # A module that takes so many names from another package, unspelled, follows that one's releases.
MANY_HEIRS = 6  # A class with so many subclasses is one of the package's base classes.
MANY_NAMESAKES = 8  # A method of so many classes is mostly generated, as the events of gradio's components are.
PRIVATE = re.compile(r"\._|\.src\b|^pandas\.core|testing|\.(commands?|cli|ao|fx|onnx|themes)\.|^timm\.models\.")
NOISE = re.compile(
    r"TYPE_CHECKING|absolute_import|annotations|division|print_function|unicode_literals|logger|tests|conftest|setup"
)
NO_HOME = re.compile(r"\._|\.src\b|legacy|deprecated|experimental|pylab|matlib")
# A field that these packages add is missing from the objects that an older release pickled.
PICKLED = ("gensim", "lightgbm", "sklearn", "torch", "xgboost")
# A frame of pandas serves its labels as attributes. A column may be called `last`, but has none of these names.
NO_LABEL = re.compile(r"append|applymap|iteritems|as_matrix|[gs]et_values?|to_(dense|sparse|msgpack)")
ANY = "**"  # It stands among the keywords of a function that takes every keyword.


class Release:
    """One measurement, by scope.

    `has` holds the names of each definition of the scope, `used` those that other code is likely to use, `unknown`
    those of which the measurement tells nothing, and `lacks` those that are proved to be absent.
    """

    def __init__(self, label, measured):
        self.label, self.year, self.modules = label, label.partition("@")[2], measured["modules"]
        self.has, self.used, self.unknown, self.lacks = defaultdict(list), *(defaultdict(set) for _ in range(3))
        self.offered, self.fields, self.not_methods, self.homes = set(), set(), set(), defaultdict(list)
        self.definers = Counter({scope[:-2]: len(each) for scope, each in measured["keywords"].items()})
        self.definers.update(measured["class_counts"])
        unbound = {scope: each["spelled"] or () for scope, each in self.modules.items() if not each["exported"]}
        unbound.update(measured["failed"])
        for scope, module in self.modules.items():
            self.add_module(scope, module, unbound)
        self.add_classes(measured["classes"], measured["class_counts"])
        self.add_keywords(measured["keywords"])

    def add_module(self, scope, module, unbound):
        kinds = {name: kind for name, kind in module["names"].items() if kind not in ("lacks", "refused", "unknown")}
        self.has[scope].append(set(kinds))
        self.unknown[scope] = {*named(module, "unknown"), *(module["spelled"] or ())}
        self.lacks[scope] = lacked_everywhere(scope, module, unbound)
        is_facade = "__path__" in kinds or "defined" not in kinds.values()
        exported = set(module["exported"])
        for name, kind in kinds.items():
            is_offered = kind == "defined" or (kind != "foreign" and (is_facade or name in exported))
            if is_used(scope, name, kind, is_offered):
                self.used[scope].add(name)
            if is_offered and name[0] != "_" and scope.count(".") <= 2 and not PRIVATE.search(scope):
                self.offered.add(name)
            if is_offered and not NO_HOME.search(scope):
                self.homes[name].append(scope)

    def add_classes(self, classes, counts):
        own = {key: each for key, each in classes.items() if each["is_own"]}
        heirs = Counter(key for each in own.values() for key in each["family"][1:])
        self.has["*."].append({name for each in classes.values() for name in each["names"]})
        self.used["*."] = {name for key, each in own.items() if heirs[key] >= MANY_HEIRS for name in each["names"]}
        namesakes = defaultdict(list)
        for each in own.values():
            namesakes[each["title"]].append([classes[key] for key in each["family"]])
        for title in self.offered.intersection(namesakes):
            families = namesakes[title]
            # An interface has no instances, so an error that names it means its namesake.
            for family in [each for each in families if each[1]["title"] != "ABC"] or families:
                near = [family[0], *(own[key] for key in family[0]["family"] if key in own and heirs[key] < MANY_HEIRS)]
                self.add_class(f"{title}.", family, near)
            # The asker knows only a class's name, so every class of that name must have been measured and must agree.
            if len(families) >= counts.get(title, 0):
                self.lacks[f"{title}."] = set.intersection(*map(lacked_by_instances, families))

    def add_class(self, scope, family, near):
        """`near` has the class and those of its bases that few other classes share."""
        kinds = {name: kind for base in reversed(family) for name, kind in base["names"].items()}
        self.has[scope].append(set(kinds))
        self.fields.update((scope, name) for name, kind in kinds.items() if kind == "field")
        self.not_methods.update((scope, name) for name, kind in kinds.items() if kind != "method")
        is_pickled = any(top in self.modules for top in PICKLED)
        for name in (name for base in near for name in base["names"]):
            is_shared = name in self.used["*."]
            is_stored = is_pickled and kinds[name] == "field" and not is_shared
            if (name[0] != "_" or is_stored) and (name in family[0]["names"] or not is_shared):
                self.used[scope].add(name)

    def add_keywords(self, keywords):
        namesakes = Counter(scope.partition(".")[2] for scope in keywords)
        for scope, definitions in keywords.items():
            title, _, method = scope.partition(".")
            is_usual = method in ("", "__init__()") or namesakes[method] <= MANY_NAMESAKES
            self.has[scope] = list(map(set, definitions))
            if title.removesuffix("()") in self.offered and is_usual:
                self.used[scope] = set().union(*definitions) - {"self", "cls", ANY}

    def answers(self, scope, name):
        """What each definition of the scope says. One that takes every keyword says nothing of those it omits."""
        is_unknown = name in self.unknown.get(scope, ())
        return {name in names for names in self.has.get(scope, ()) if name in names or not (is_unknown or ANY in names)}


def named(module, kind):
    return {name for name, each in module["names"].items() if each == kind}


def is_used(scope, name, kind, is_offered):
    """Whether other code is likely to take the name from the module. All names would make the files far larger."""
    depth = scope.count(".")
    if kind == "foreign" or NOISE.fullmatch(name):
        return False
    if depth == 0:
        return True
    if kind == "module":
        return depth <= (1 if PRIVATE.search(scope) else 2)
    if scope == "transformers.models":  # It repeats the thousands of classes that the top level has.
        return False
    if name[0] == "_":
        return kind == "defined" and depth == 1
    if PRIVATE.search(scope):
        return kind == "defined" and depth <= (1 if "._" in scope else 2)
    return is_offered or (depth == 1 and kind in ("imported", "value", "served"))


def lacked_everywhere(scope, module, unbound):
    """Of the names that a module refused, those that no other build, Python or dependency would give it."""
    is_compiled = module["spelled"] is None
    lenders = [home for home, count in module["borrowed"].items() if count >= MANY_BORROWED and home != "builtins"]
    if is_compiled or lenders:
        return set()
    # With an optional dependency, a submodule may bind more of the names it spells, and `import *` may hand them up.
    below = (names for child, names in unbound.items() if child.rpartition(".")[0] == scope)
    return named(module, "lacks").difference(module["spelled"], *below)


def lacked_by_instances(family):
    """Of the names that getattr did not find on a class, those that its instances cannot have either."""
    homes = {base["home"].partition(".")[0] for base in family if not base["is_own"]}
    if not homes <= sys.stdlib_module_names:  # Another release of the base's package may have the name.
        return set()
    hooks = {base["title"] for base in family if "__getattr__" in base["names"]}
    # A compiled class lists `__getattribute__` even if it is the usual one, so this passes over some that are closed.
    hooks |= {base["title"] for base in family if base["is_own"] and "__getattribute__" in base["names"]}
    names = set(family[0]["lacks"]).difference(*(base["names"] for base in family))
    if hooks:
        return set(filter(NO_LABEL.fullmatch, names)) if hooks == {"NDFrame"} else set()
    # A name that stands as a string in a method may be given to setattr.
    return names.difference(*(base["spelled"] for base in family))


def span_of(scope, name, releases):
    """The first and last index of a run of releases that have the name, if it tells of a fault."""
    answers = [release.answers(scope, name) for release in releases]
    # An error does not say which of several definitions it means, so they must agree.
    if {True, False} in answers:
        return None
    having = [index for index, answer in enumerate(answers) if True in answer]
    lacking = [index for index, answer in enumerate(answers) if False in answer]
    # Code that uses an attribute or a keyword which went and came back was written before it went.
    last = max((index for index in having if lacking and index < lacking[-1]), default=having[-1])
    if scope in releases[-1].modules:
        last = having[-1]
    gap = max((index for index in lacking if index < last), default=-1)
    first = next(index for index in having if index > gap)
    if lacking and lacking[-1] > last:
        return first, last
    if scope in releases[-1].has:
        return (first, len(releases) - 1) if lacking else None
    # The scope itself is gone. Only a name that has a new home is still worth a row.
    return (first, last) if not lacking and new_home(scope, name, releases[last], releases[-1]) else None


def new_home(scope, name, old, newest):
    """The shortest public module that offers a function or class which the newest release defines once."""
    # Two functions may share a short name by chance.
    is_unusual = scope in old.modules and old.definers[name] and re.search(r"[a-z]_[a-z]|[A-Z].*[A-Z]", name)
    homes = newest.homes.get(name, ()) if is_unusual and newest.definers[name] == 1 else ()
    return min((each for each in homes if each != scope), key=lambda each: (each.count("."), each), default=None)


def is_worth_a_row(scope, name, first, last, releases):
    is_addition, is_module = last == len(releases) - 1, scope in releases[last].modules
    # Little code uses a name that only one of many releases has, unless that is the first or the newest.
    if 0 < first == last and not is_addition and len(releases) >= MANY_RELEASES:
        return False
    if is_addition and is_module:
        is_public = name[0] != "_" and not PRIVATE.search(scope) and scope in releases[last].homes.get(name, [scope])
        return is_public or (f"{scope}.{name}" in releases[last].modules and scope.count(".") <= 1)
    if is_addition:
        return not "" < releases[first].year < ADDED_SINCE
    return name[0] != "_" or is_module or scope == "*."


def proof_of(scope, name, releases):
    """The runs of neighbouring releases that are proved to lack the name, such as `!0-2!7-7`."""
    # Any code may give an instance a field, also one that was a property before. Only a method is surely gone.
    if any((scope, name) in release.not_methods for release in releases):
        return ""
    runs = itertools.groupby(range(len(releases)), lambda index: name in releases[index].lacks.get(scope, ()))
    return "".join(f"!{run[0]}-{run[-1]}" for run in (list(indexes) for lacks, indexes in runs if lacks))


def text_of(package, releases):
    pairs = {(scope, name) for release in releases for scope, names in release.used.items() for name in names}
    rows = defaultdict(list)
    for scope, name in sorted(pairs):
        span = span_of(scope, name, releases) if name.isidentifier() and not name.startswith("__") else None
        if not (span and is_worth_a_row(scope, name, *span, releases)):
            continue
        last = releases[span[1]]
        # constraints/tables/standard_library.toml has Python's modules, and knows its patch releases too.
        if package == "python" and scope in last.modules:
            continue
        proof = proof_of(scope, name, releases) if package != "python" else ""
        home = new_home(scope, name, last, releases[-1]) if last is not releases[-1] else None
        rows[scope, span, proof + (f">{home}" if home else "")].append(name + "=" * ((scope, name) in last.fields))
    lines = [f"{scope} {a}-{b}{rest} {' '.join(names)}" for (scope, (a, b), rest), names in sorted(rows.items())]
    return "\n".join([f"releases {' '.join(release.label for release in releases)}", *lines, ""])


def main(folder, packages):
    for package in packages or sorted(path.parent.name for path in folder.glob("*/names.json")):
        paths = sorted(
            folder.glob(f"{package}/*@*.json"),
            key=lambda path: list(map(int, re.findall(r"\d+", path.stem.partition("@")[0]))),
        )
        releases = [Release(path.stem.rstrip("@"), json.loads(path.read_text())) for path in paths]
        (FOLDER / f"{package}.txt").write_text(text_of(package, releases))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
