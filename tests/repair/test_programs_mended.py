"""What `fix` does for a program: how far it searches, what it leaves alone, and what it claims."""

import datetime

import pytest
from support import run

OPTION = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--skip', action='store_true')\n"


def years_ago(years):
    return str(datetime.date.today() - datetime.timedelta(days=365 * years))


@pytest.fixture
def script(tmp_path):
    return tmp_path / "run.py"


def test_a_warning_gets_the_nearest_release_too(shop, script):
    for major in range(1, 6):
        shop.wheel("lib", f"{major}.0", "old = 1\n" * (major <= 2))
    shop.install("lib")
    script.write_text("import os, lib\nif os.listdir(os.environ['HOME']):\n    lib.old")
    assert [each.severity for each in shop.env.check(script=script).findings] == ["warning"]
    assert shop.fix("--yes", script).returncode == 0 and shop.versions() == {"lib": "2.0"}


def test_it_fails_while_the_default_options_lead_to_a_failure(shop, script):
    shop.wheel("lib", "1.0")
    shop.install("lib")
    script.write_text(OPTION + "import lib\nif not parser.parse_args().skip:\n    lib.old")
    assert shop.env.check(script=script).ok and run(shop.env.python, script).returncode
    assert shop.fix("--yes", script).returncode == 1
    assert shop.fix("--yes", script, "--", "--skip").returncode == 0


def test_a_back_end_that_the_run_may_not_use_is_not_installed(shop, script):
    shop.wheel("pyyaml", "1.0", module="yaml")
    script.write_text("import os\nif not os.listdir(os.environ['HOME']):\n    import yaml")
    assert shop.env.check(script=script).warnings
    assert shop.fix("--yes", script).returncode == 0 and not shop.versions()


def test_a_program_that_was_not_run_is_not_said_to_work(broken, script):
    script.write_text("import app")
    done = broken.fix("--yes", script)
    assert done.returncode == 0 and "That worked" not in done.stdout and "only a run" in done.stdout


def releases_by_year(shop, script):
    """Only the patch release 1.0.1 has the name, and a search by series never looks at it."""
    shop.wheel("lib", "1.0.1", "old = 1\n")
    shop.wheel("lib", "1.0.2")
    shop.wheel("lib", "2.0")
    shop.wheel("young", "1.0")
    shop.install("lib==2.0", "young")
    script.write_text("import young\nfrom lib import old")
    return {"young-1.0": years_ago(1), "lib-1.0.1": years_ago(5), "lib-1.0.2": years_ago(3), "lib-2.0": years_ago(1)}


def test_where_single_moves_fail_it_takes_the_packages_of_an_earlier_day(shop, script):
    done = shop.fix_with_dates(releases_by_year(shop, script), script)
    assert done.returncode == 0 and "the packages as of" in done.stdout, done.stdout + done.stderr
    assert run(shop.env.python, script).returncode == 0


def test_a_release_that_cannot_be_imported_is_no_fix(shop, script):
    shop.wheel("lib", "1.0", "from collections import Absent\nold = 1\n")
    shop.wheel("lib", "2.0")
    shop.wheel("app", "1.0", "from lib import old", ["lib<2"])
    shop.install("app", "lib==2.0")
    script.write_text("import app")
    assert shop.fix("--yes", script).returncode == 1 and shop.versions()["lib"] == "2.0"


@pytest.mark.parametrize("fix", [{"install": ["lib<2"]}, {"uninstall": ["lib"]}])
def test_a_warning_is_not_mended_at_the_price_of_an_error(shop, script, fix):
    shop.wheel("lib", "1.0", "")
    shop.wheel("lib", "2.0")
    shop.install("lib")
    shop.rule("slow", {"lib": ">=2"}, fix, severity="warning")
    script.write_text("from lib import new")
    assert shop.fix("--yes", script).returncode == 0 and run(shop.env.python, script).returncode == 0


def test_no_pre_release_of_a_framework_is_brought_in(shop):
    shop.wheel("lib", "2.0")
    shop.wheel("lib", "1.0", requires=["tensorflow"])
    shop.wheel("tensorflow", "9.0rc1")
    shop.install("lib==2.0")
    shop.rule("broken", {"lib": ">=2"}, {"install": ["lib<2"]})
    done = shop.fix("--yes")
    assert (done.returncode, shop.versions()) == (1, {"lib": "2.0"}) and "pre-release" in done.stdout
