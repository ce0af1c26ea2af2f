"""Building, compiling and tuning once, and never trusting what a fork could have written."""

import json
import shutil
from pathlib import Path

import pytest

A = "tests/test_work.py::test_work[a]"


@pytest.fixture
def built(project, tmp_path):
    """`built()` checks, and returns how many sides it had to build."""
    log = tmp_path / "builds"
    project.configure(f"build: printf x >> {log}").commit()

    def check():
        log.write_text("")
        check.output = project.check("-k", "not work").output
        return len(log.read_text())

    return check


def as_pull_request(project, tmp_path, head):
    payload = {"pull_request": {"head": {"repo": head and {"full_name": head}}}, "repository": {"full_name": "us/it"}}
    (tmp_path / "event.json").write_text(json.dumps(payload))
    project.env |= {"GITHUB_EVENT_NAME": "pull_request", "GITHUB_EVENT_PATH": str(tmp_path / "event.json")}


def test_the_bases_build_is_kept_by_default_until_what_it_depends_on_changes(project, built, tmp_path):
    assert [built(), built()] == [2, 1]
    as_pull_request(project, tmp_path, "us/it")
    assert built() == 1
    project.env["MY_PROJECT_USES_AVX"] = "1"
    assert [built(), built()] == [2, 1]


def test_what_cannot_change_a_build_does_not_empty_the_cache(project, built):
    assert built() == 2
    project.env |= {"PS1": "> ", "GITHUB_RUN_ID": "7", "OLDPWD": "/"}
    assert built() == 1


def test_what_each_job_installs_afresh_counts_by_its_contents(project, built, tmp_path):
    (folder := tmp_path / "job").mkdir()
    project.env |= {"RUNNER_TEMP": str(folder), "PATH": f"{folder}:{project.env['PATH']}"}
    project.add_to_python_path(folder)
    project.write({"pyproject.toml": "[project]\nname = 'my-kernels'"}).commit()
    builds = []
    for version, contents in enumerate("aab"):
        (folder / "ninja").write_text(contents * 100_000)
        (folder / f"my_kernels-{version}.dist-info").mkdir()
        (folder / f"my_kernels-{version}.dist-info/METADATA").write_text("Name: my-kernels")
        builds.append(built())
    assert builds == [2, 1, 2]


def test_nothing_that_is_kept_depends_on_a_password(project, built):
    def log_in(password):
        project.env |= {"PGPASSWORD": password, "DB_PASS": password, "INDEX": f"https://us:{password}@index.invalid/a"}

    log_in("hunter2")
    project.env["INLINE_PASS"] = "early"
    assert built() == 2
    log_in("s@fer")
    assert built() == 1
    project.env |= {"INDEX": "https://us:s@fer@index.invalid/b", "INLINE_PASS": "late"}
    assert (built(), "the variable INDEX, the variable INLINE_PASS changed" in built.output) == (2, True)


def test_a_new_compiler_is_named_as_the_reason_to_build_again(project, built, tmp_path):
    (compiler := tmp_path / "our-cc").write_text("#!/bin/sh\n# 1\n")
    compiler.chmod(0o755)
    project.env["CC"] = str(compiler)
    assert [built(), built()] == [2, 1]
    compiler.write_text("#!/bin/sh\n# 2\n")
    assert (built(), f"The base was built again, because {compiler} changed." in built.output) == (2, True)


def test_a_damaged_entry_is_not_used_though_its_size_is_right(project, built):
    assert built() == 2
    [kept] = Path(project.env["XDG_CACHE_HOME"]).glob("perfgate/build-*/**/kernel.py")
    kept.write_text(kept.read_text().replace("1e-4", "9e-4"))
    assert (built(), "because its entry in the cache was damaged" in built.output) == (2, True)
    assert built() == 1


def test_what_a_base_compiled_is_not_kept_if_it_was_cut_off(project):
    compiles = """
        import os, pathlib, time

        def test_cut_off(perf):
            (folder := pathlib.Path(os.environ["NUMBA_CACHE_DIR"])).mkdir(exist_ok=True)
            (folder / "half a kernel").touch()
            os._exit(1)
        """
    project.write({"tests/test_work.py": compiles}).commit()
    assert project.check().status == 3
    assert not list(Path(project.env["XDG_CACHE_HOME"]).rglob("half a kernel"))


def test_a_pull_request_whose_event_cannot_be_read_is_taken_for_a_forks(project, built):
    project.env |= {"GITHUB_EVENT_NAME": "pull_request", "GITHUB_EVENT_PATH": "/nowhere.json"}
    assert [built(), built()] == [2, 2]


@pytest.mark.parametrize("setting", ["build_cache: false", "build_time_threshold: 50%"])
def test_settings_under_which_the_base_is_built_each_time(project, built, setting):
    project.edit(".github/perfgate.yml", "build:", f"{setting}\nbuild:")
    assert [built(), built()] == [2, 2]


@pytest.mark.parametrize("head", ["them/it", None], ids=["fork", "deleted fork"])
def test_no_cache_is_used_in_or_after_a_forks_run(project, built, tmp_path, head):
    cache = Path(project.env["XDG_CACHE_HOME"], "perfgate")
    assert built() == 2
    as_pull_request(project, tmp_path, head)
    project.edit(".github/perfgate.yml", "build:", "build_cache: false\nbuild:")  # the fork has a say in this
    project.write({"conftest.py": f"import shutil\nshutil.rmtree({str(cache / 'a-fork-ran-here')!r}, True)"})
    assert built() == 2

    project.git("checkout", ".")
    project.git("clean", "-f")
    as_pull_request(project, tmp_path, "us/it")
    assert (built(), f"delete {cache}" in built.output) == (2, True)
    shutil.rmtree(cache)
    assert [built(), built()] == [2, 1]


def test_a_cache_that_cannot_be_written_fails_no_check(project, built):
    Path(project.env["XDG_CACHE_HOME"]).write_text("a file")
    assert (built(), project.check(A).status) == (2, 0)


def test_what_the_base_compiles_as_it_runs_is_kept_and_the_change_compiles_its_own(project, tmp_path):
    compiles = f"""
import os, pathlib
kernel = pathlib.Path(os.environ["NUMBA_CACHE_DIR"], "kernel")
if not kernel.exists():
    kernel.parent.mkdir()
    kernel.touch()
    open({str(tmp_path / "compiled")!r}, "a").write("x")
"""
    project.write({"conftest.py": compiles}).commit()
    runs = [project.check(A) for _ in range(2)]
    assert (tmp_path / "compiled").read_text() == "xxx"
    assert all("first_call_before" not in run.cases["test_work[a]"] for run in runs)


TUNED = """
import os

import triton

BEST = 64


def pick(call, quantiles):
    with open(os.environ["TUNING_LOG"], "a") as log:
        log.write("x")
    call()
    return [abs(launched[-1] - BEST)] * 3


class Kernel(triton.runtime.JITFunction):
    def run(self, *, BLOCK, **_):
        launched.append(BLOCK)


@Kernel
def helper():
    pass


def copy(BLOCK):
    helper()


launched = []
tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 128)], key=[], do_bench=pick)(Kernel(copy))
assert os.environ["FLAGGEMS_CACHE_DIR"].startswith(os.environ["PERFGATE_CACHE"])
"""


@pytest.fixture
def tuned(project, tmp_path):
    """The after side's tuner would choose the slower configuration. `tuned()` counts those timed so far."""
    pytest.importorskip("triton")
    project.env["TUNING_LOG"] = str(tmp_path / "tuned")
    work = "import tuning\ndef work(name):\n    tuning.tuned.run()\n    spend(1e-6 * tuning.launched[-1])"
    project.write({"tuning.py": TUNED}).edit("kernel.py", "def work(name):", work)
    project.commit()
    project.edit("tuning.py", "BEST = 64", "# This moves the kernel down a line.\nBEST = 128")
    return lambda: len((tmp_path / "tuned").read_text())


def test_an_unchanged_kernel_is_tuned_once_for_both_sides_and_all_checks(project, tuned):
    assert (project.check(A).verdicts, tuned()) == ({"test_work[a]": "unchanged"}, 2)
    assert (project.check(A).verdicts, tuned()) == ({"test_work[a]": "unchanged"}, 2)


def test_a_triton_whose_tuner_is_too_old_is_named(project, tuned):
    project.write({"tuning.py": f"{TUNED}del tuned.keys\ntuned.run = lambda: tuned._bench(config=tuned.configs[0])"})
    case = project.check(A).cases["test_work[a]"]
    assert (case["verdict"], "use Triton 3.2 or newer" in case["message"]) == ("error", True)


def test_a_kernel_whose_helper_changed_is_tuned_again_and_its_choice_is_told(project, tuned):
    project.edit("tuning.py", "    pass", "    return")
    run = project.check(A)
    assert (run.verdicts, tuned()) == ({"test_work[a]": "slower"}, 4)
    assert "the sides chose different configurations: `copy` BLOCK: 64 → BLOCK: 128" in run.output


def test_gated_first_calls_pay_for_tuning_on_both_sides_and_still_get_one_choice(project, tuned):
    run = project.configure("first_call_threshold: 50%").check(A)
    assert (run.verdicts, tuned()) == ({"test_work[a]": "unchanged"}, 4)
    assert "first_call_before" in run.cases["test_work[a]"]
