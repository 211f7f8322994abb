"""What a printed fix holds beside the move that clears the fault."""

import pytest

from envcheck._rules.versions import highest


def fixes(env, tmp_path, source):
    (script := tmp_path / "run.py").write_text(source)
    (finding,) = env.check(script=script).errors
    return finding.fixes


def test_packages_that_are_released_together_move_together(env, tmp_path):
    env.install("jax", "0.5.0", {"jax/__init__.py": "", "jax/core.py": ""})
    env.install("jaxlib", "0.5.0")
    env.install("jax-cuda12-plugin", "0.5.0")
    first = fixes(env, tmp_path, "from jax.core import NamedShape")[0]
    assert first.install == ("jax<=0.4.29", "jaxlib<=0.4.29", "jax-cuda12-plugin<=0.4.29")


def test_an_upgrade_keeps_within_the_pins_of_other_packages(env, tmp_path):
    env.install("lib", "1.0")
    env.install("app", files={"app.py": "from lib import new"}, requires=["lib>=2"])
    env.install("other", requires=["lib<3"])
    assert fixes(env, tmp_path, "import app")[0].install == ("lib>=2", "lib<3")


def test_the_direction_that_disturbs_nothing_comes_first(env, tmp_path):
    env.install("lib", "1.0")
    env.install("app", files={"app.py": "from lib import new"}, requires=["lib>=2"])
    env.install("pandas", requires=["lib<2"])
    env.install("corp-secret", requires=["lib<2"])
    first, second = fixes(env, tmp_path, "import app")
    assert (first.install, second.install) == (("app>1.0",), ("lib>=2", "pandas"))
    assert "corp-secret has to move" in second.summary


def test_the_proposed_release_is_judged_by_the_tables(env, tmp_path):
    env.install("numpy", "2.1.0")
    env.install("pandas", "2.2.3", {"pandas/__init__.py": ""})
    assert fixes(env, tmp_path, "from pandas import Int64Index")[0].install == ("pandas<=1.5.3", "numpy<2")


@pytest.mark.parametrize(
    ("partner", "version", "added"),
    [("torchvision", "0.16.2", ["torchvision"]), ("torch-scatter", "2.1.2+pt21cu118", [])],
)
def test_a_partner_with_numbers_of_its_own_gets_no_range_that_cannot_be_met(env, tmp_path, partner, version, added):
    env.install("torch", "2.1.2")
    env.install(partner, version)
    env.install("app", files={"app.py": "from torch import newest"}, requires=["torch>=2.1.3"])
    (fix,) = (fix for fix in fixes(env, tmp_path, "import app") if "torch>=2.1.3" in fix.install)
    assert [word.partition("==")[0] for word in fix.install] == ["torch>=2.1.3", *added]


@pytest.mark.parametrize(("version", "importer"), [("1.0+corp", "speedy"), ("1.0", "lib")])
def test_advice_is_not_taken_from_a_private_package_or_for_anothers_import(env, tmp_path, version, importer):
    env.install("lib", files={"lib.py": "import speedy"})
    source = f"try:\n  import {importer}\nexcept ImportError:\n  raise ImportError('Run `pip install corp-extras`')"
    env.install("acme", version, files={"acme.py": source})
    assert not any(fix.install for fix in fixes(env, tmp_path, "import acme"))


def test_no_range_is_guessed(env, tmp_path):
    env.install("lib", "3.2")
    found = fixes(env, tmp_path, "from lib import old")
    assert "envcheck fix" in found[0].summary and not any(fix.install for fix in found)


@pytest.mark.parametrize(
    ("source", "requires", "wanted"),
    [
        ("import speedy", ['python-speedy>=2; extra == "fast"', 'other; extra == "fast"'], ("python-speedy>=2",)),
        ("try:\n  import speedy\nexcept ImportError:\n  raise ImportError('Run `pip install zoom`.')", [], ("zoom",)),
        ("try:\n  import speedy\nexcept ImportError:\n  raise ImportError('pip install zoom -i http://x')", [], ()),
        ("try:\n  import speedy\nexcept ImportError:\n  raise ImportError('please pip install it first')", [], ()),
        (
            "try:\n  import speedy\nexcept ImportError:\n  raise ImportError('`pip install zoom` --find-links x')",
            [],
            (),
        ),
        ("import speedy", ["speedy (>=2.0) ; extra == 'fast'"], ("speedy>=2.0",)),
        ("import speedy", [], ()),
    ],
)
def test_a_missing_module_gets_the_package_that_its_importer_names(env, tmp_path, source, requires, wanted):
    env.install("app", files={"app.py": source}, requires=requires)
    assert fixes(env, tmp_path, "import app")[0].install == wanted


@pytest.mark.parametrize(
    ("range_", "version"),
    [
        ("<2", "1.999"),
        ("<2.0", "1.999"),
        (">=1,<0.10", "0.9.999"),
        ("<=1.5.3", "1.5.3"),
        ("==2.1.*", "2.1.999"),
        (">2", "9999"),
    ],
)
def test_the_version_that_stands_for_a_range(range_, version):
    assert highest(range_) == version
