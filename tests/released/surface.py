"""Prints, as JSON, all that a user's code can name in the envcheck that this interpreter imports."""

import contextlib
import dataclasses
import inspect
import io
import json
import re

import envcheck
from envcheck._cli import main


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        main(arguments)
    return output.getvalue()


def parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"argument {position}"
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{name}({parameter.name}{default}): {place}"


def members(name, kind):
    yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-1])
    if name in ("Finding", "Fix", "Skipped"):
        yield from parameters(name, kind)
    if name == "Report":
        yield from (f"Report.{field.name}" for field in dataclasses.fields(kind) if field.name[0] != "_")
        yield from (f"Report.{key}" for key, value in inspect.getmembers(kind) if isinstance(value, property))
    for key, value in vars(kind).items():
        if key[0] != "_" and (isinstance(value, classmethod) or inspect.isfunction(value)):
            yield from parameters(f"{name}.{key}", getattr(kind, key))


def surface():
    for name in envcheck.__all__:
        value = getattr(envcheck, name)
        yield name
        yield from members(name, value) if inspect.isclass(value) else parameters(name, value)
    for command in re.findall(r"^    (\w+) ", printed("--help"), re.M):
        yield f"envcheck {command}"
        for line in re.findall(r"^  (-\S.*?)(?:  |$)", printed(command, "--help"), re.M):
            yield from (f"envcheck {command} {flag}" for flag in re.findall(r"(?:^|, )(--?[\w-]+)", line))
            for choices in re.findall(r"\{(.*?)\}", line):
                yield from (f"envcheck {command} {line.split()[0]} {choice}" for choice in choices.split(","))
    yield from (f"rule {name}" for name in re.findall(r"^ *([a-z0-9-]+)  ", printed("rules"), re.M))


if __name__ == "__main__":
    print(json.dumps(list(surface()), indent=0))
