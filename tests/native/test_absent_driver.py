"""A machine without NVIDIA's driver judges, for one that has it, all that a load does after it needs the driver."""

import pytest
from support import compile_extension, compile_library

import envcheck


@pytest.fixture
def install(env, tmp_path):
    """Installs a package that needs the library, and returns the truth on a machine that has the library."""

    def install(calls="", after="", library="libcuda.so.1"):
        driver = compile_library(tmp_path / "driver" / library, "void cuInit(void) {}")
        host = compile_library(env.site / "host/libhost.so", "void host_kept(void) {}")
        env.install("host", files={host: None})
        source = f"void cuInit(void), host_kept(void), host_gone(void); void use(void) {{ cuInit(); {calls} }}"
        ops = compile_extension(env.site / "kernels", "_ops", source, driver, host, "-Wl,-rpath,$ORIGIN/../host")
        env.install("kernels", files={"kernels/__init__.py": f"from . import _ops\n{after}", ops: None})
        if library not in (env.import_error("kernels") or ""):
            pytest.skip("this machine has the driver")
        return env.import_error("kernels", {"LD_LIBRARY_PATH": driver.parent})

    return install


@pytest.mark.parametrize(
    ("calls", "after", "rules"),
    [("host_kept();", "", []), ("host_gone();", "", ["missing-symbol"]), ("", "import absent", ["missing-module"])],
)
def test_what_the_absent_driver_hid_is_found(env, install, calls, after, rules):
    assert bool(install(calls, after)) == bool(rules)
    saved = envcheck.Snapshot.from_json(envcheck.collect(python=env.python).to_json())
    for report in (env.check(target="t4", cache=True), envcheck.check(snapshot=saved, target="t4")):
        assert [each.rule for each in report.errors] == rules
        assert not [each for each in report.skipped if each.asked]
    for report in (env.check(cache=True), envcheck.check(snapshot=saved)):
        assert [each.rule for each in report.errors] == ["missing-library"]


def test_a_load_that_stops_at_a_library_which_the_target_may_have_is_not_passed(env, install, tmp_path):
    assert install("host_gone();", library="libvendor.so.1")
    (target := tmp_path / "server.toml").write_text('os.glibc = "2.39"')
    assert str(env.check(target=target)).endswith("not checked: the rest of import kernels.\n")
