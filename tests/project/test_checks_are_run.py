import re

from support import ROOT

from envcheck._checks import _CHECKS


def test_every_module_with_a_check_function_is_listed():
    folder = ROOT / "envcheck/_checks"
    files = (path for path in folder.rglob("*.py") if re.search(r"^(def check\(|@word)", path.read_text(), re.M))
    assert {".".join(path.relative_to(folder).with_suffix("").parts) for path in files} == set(_CHECKS)
