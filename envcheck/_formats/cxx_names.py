"""The qualified name inside a mangled C++ symbol (https://itanium-cxx-abi.github.io/cxx-abi/abi.html#mangling)."""

import re

_SPECIAL = {"TV": "vtable", "TI": "typeinfo", "TS": "typeinfo name", "TT": "VTT", "GV": "guard variable"}
_SPECIAL.update({"TH": "TLS init function", "TW": "TLS wrapper function"})
_STANDARD = {"St": "std", "Sa": "std::allocator", "Sb": "std::basic_string", "Ss": "std::string"}
_STANDARD.update({"Si": "std::istream", "So": "std::ostream", "Sd": "std::iostream"})
_OPERATORS = {"aS": "=", "cl": "()", "ix": "[]", "ls": "<<", "rs": ">>", "eq": "==", "ne": "!=", "lt": "<", "gt": ">"}
_OPERATORS.update({"pl": "+", "mi": "-", "ml": "*", "dv": "/", "nw": " new", "dl": " delete", "na": " new[]"})
_OPERATORS.update({"da": " delete[]", "le": "<=", "ge": ">=", "nt": "!", "pt": "->", "de": "*", "pp": "++", "mm": "--"})
_OPERATORS.update({"pL": "+=", "mI": "-=", "mL": "*=", "dV": "/=", "an": "&", "or": "|", "ng": "-", "rm": "%"})
_START = re.compile(r"_?_Z(T[VISTHW]|GV)?(?:Thn?\d+_|Tvn?\d+_n?\d+_)?L?(N[rVK]*[RO]?)?")
_LENGTH = re.compile(r"B?(\d{1,4})")
# Inside template arguments: a literal, a back-reference, an array or vector size, a two-letter code.
_OPAQUE = re.compile(r"L[a-z]n?\d+E|[ST][0-9A-Z]*_|(?:A|Dv)\d+_|S[a-z]|D[^tT]")
_VALUE = re.compile(r"\d+(?=E)")  # An enumerator's number, after its type.


def qualified_name(symbol: str) -> str:
    """`c10::SymInt::sym_ne`, without template arguments, parameters or ABI tags. Anything else is returned as it is."""
    start = _START.match(symbol)
    if not start:
        return symbol
    parts: list[str] = []
    position, nested = start.end(), bool(start[2])
    while position < len(symbol) and symbol[position] != "E":
        code = symbol[position : position + 2]
        if length := _LENGTH.match(symbol, position):
            if (position := length.end() + int(length[1])) > len(symbol):
                return symbol
            if code[0] != "B":
                parts.append(symbol[length.end() : position])
        elif code[0] == "I":
            position = _after_arguments(symbol, position)
        else:
            position += 2
            parts.append(_special_member(code, parts))
        if not nested and code != "St":
            break
    parts = [part for part in parts if part != "__cxx11"]
    prefix = f"{_SPECIAL[start[1]]} for " if start[1] else ""
    return prefix + "::".join(parts) if parts and all(parts) else symbol


def readable(symbol: str) -> str:
    """The qualified name, with `(...)` after a function's."""
    name = qualified_name(symbol)
    is_function = name != symbol and not re.match(r"_?_Z[TG][A-Z]", symbol) and not _is_variable(symbol, name)
    return f"{name}(...)" if is_function else name


def uses_new_string(symbol: str) -> bool:
    """Whether it is spelled for _GLIBCXX_USE_CXX11_ABI=1."""
    return "7__cxx11" in symbol or "B5cxx11" in symbol


def _is_variable(symbol: str, name: str) -> bool:
    last = name.rpartition("::")[2]
    return bool(re.fullmatch(r"(B5cxx11)?E?", symbol.partition(f"{len(last)}{last}")[2])) and last in symbol


def _special_member(code: str, parts: list[str]) -> str:
    if code in _STANDARD:
        return _STANDARD[code]
    if re.fullmatch(r"[CD]\d", code) and parts:
        return "~" * (code[0] == "D") + parts[-1].rpartition("::")[2]
    return f"operator{_OPERATORS[code]}" if code in _OPERATORS else ""


def _after_arguments(symbol: str, position: int) -> int:
    opened: list[str] = []
    while position < len(symbol):
        in_literal = opened[-1:] == ["L"] and symbol[position - 1] != "L"
        if opaque := _OPAQUE.match(symbol, position) or (in_literal and _VALUE.match(symbol, position)):
            position = opaque.end()
        elif length := _LENGTH.match(symbol, position):
            position = length.end() + int(length[1])
        else:
            if symbol[position] in "INXJFL":
                opened.append(symbol[position])
            elif symbol[position] == "E":
                opened.pop()
            position += 1
            if not opened:
                break
    return position
