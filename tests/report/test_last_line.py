"""A pass is a promise: the last line names what the caller asked about and did not get."""

import pytest
from support import cli

from envcheck import Finding, Report, Skipped

WARNING = Finding("gpu-jit", "warning", "slow start")


@pytest.mark.parametrize(
    ("findings", "skipped", "line", "status"),
    [
        ((), [Skipped("compiler", "hangs")], "No problems found.", 0),
        ((), [Skipped("net.pb", "unknown format", asked=True)], "0 errors, 0 warnings; not checked: net.pb.", 0),
        ((), [Skipped("cuda", "no card", required=True)], "0 errors, 0 warnings; could not verify: cuda.", 2),
        (
            (WARNING,),
            [Skipped("a", "", asked=True), Skipped("b", "", required=True, asked=True)],
            "0 errors, 1 warning; could not verify: b; not checked: a. More on a finding: envcheck rules gpu-jit",
            2,
        ),
    ],
)
def test_the_last_line_and_the_status(findings, skipped, line, status):
    report = Report(findings, tuple(skipped))
    assert (str(report).splitlines()[-1], report.exit_status) == (line, status)
    for form in ("markdown", "html"):
        assert line.partition(". More")[0] in report.render(form)


def test_a_broken_dependency_of_the_command_gives_status_2(env, tmp_path):
    (tmp_path / "packaging.py").write_text("raise ImportError('damaged')")
    done = cli("--python", env.python, env={"PYTHONPATH": tmp_path, "ENVCHECK_DEBUG": ""})
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("envcheck: could not finish: ImportError('damaged')")
