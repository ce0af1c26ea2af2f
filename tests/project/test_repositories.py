"""Repositories as people have them."""

import json
import os
import sys

import pytest

import perfgate
from perfgate.errors import PerfgateError
from perfgate.model.baseline import read_baselines
from perfgate.model.config import parse_config
from support.project import BENCHMARKS, CLOCK, KERNEL

A_IS_SLOWER = {"test_work[a]": "slower", "test_work[b]": "unchanged"}


def test_version_files_that_git_ignores_and_a_nested_worktree(project):
    imports = "import a_version, made\nassert (a_version.value, made.version) == ('mine', '1.4.0')\ndef work"
    project.edit("kernel.py", "def work", imports)
    settings = "[tool.hatch.build.hooks.vcs]\nversion-file = 'made.py'"
    project.write({".gitignore": "a_version.py\nmade.py", "a_version.py": "value = 'mine'", "pyproject.toml": settings})
    project.git("tag", "v1.4.0", project.commit())
    project.git("worktree", "add", "-q", "--detach", ".worktrees/other")
    project.cost(a=1.2)
    run = project.check()
    assert (len(run.result["cases"]), run.verdicts) == (2, A_IS_SLOWER)


def test_tests_inside_a_built_package(empty):
    tests = BENCHMARKS.replace("import kernel", "from pkg import built as kernel")
    files = {"__init__.py": "", "kernel.in": KERNEL, "tests/__init__.py": "", "tests/test_work.py": tests}
    empty.write({f"python/pkg/{name}": text for name, text in files.items()} | {"clock.py": CLOCK})
    build = 'cp -r python/pkg "$PERFGATE_SITE"; cp python/pkg/kernel.in "$PERFGATE_SITE/pkg/built.py"'
    empty.configure(f"build: {build}").write({"conftest.py": "import pkg.built"}).commit()
    empty.cost("python/pkg/kernel.in", a=1.2)
    empty.edit("python/pkg/tests/test_work.py", '["a", "b"]', '["a", "b", "c"]')
    assert empty.check().verdicts == A_IS_SLOWER | {"test_work[c]": "unchanged"}


def test_a_monorepo_whose_projects_have_their_own_settings_and_the_same_file_names(empty):
    for name in "ab":
        files = {
            "pyproject.toml": "[tool.pytest.ini_options]\npythonpath = ['lib']",
            "lib/kernel.py": KERNEL,
            "tests/test_work.py": BENCHMARKS.replace('["a", "b"]', f'["{name}"]'),
            "checks/test_it.py": f"import kernel\ndef test_it(): assert '/{name}/' in kernel.__file__",
        }
        empty.write({f"packages/{name}/{file}": text for file, text in files.items()})
    empty.write({"clock.py": CLOCK}).configure("benchmarks: packages\naccuracy: [packages/a/checks, packages/b/checks]")
    empty.commit()
    empty.cost("packages/a/lib/kernel.py", a=1.2, b=1.2)
    run = empty.check()
    assert (run.verdicts, run.result["accuracy"]["passed"], run.result.get("problems")) == (A_IS_SLOWER, 2, None)


def test_warnings_as_errors_with_other_plugins_loaded(project):
    del project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    project.write({"pytest.ini": "[pytest]\nfilterwarnings = error", "checks/test_it.py": "def test_it(): pass"})
    project.configure("accuracy: checks").commit()
    project.cost(a=1.2)
    run = project.check()
    assert (run.verdicts, run.result["accuracy"]["passed"], run.result.get("problems")) == (A_IS_SLOWER, 1, None)


@pytest.mark.parametrize("folder", ["baselines", "ci/times"])
def test_baselines_beside_the_projects_own_files(project, folder):
    own = {"baselines/ppo/config.json": '{"lr": 0.001}', "baselines/dqn/notes.json": "// not even JSON"}
    project.write(own).configure(f"baselines: {folder}").commit()
    project.cost(a=1.2)
    assert project.perfgate("update-baselines", "--base", "main", "-k", "test_work[a]").status == 0
    assert len(list(project.root.glob(f"{folder}/*/test_work.json"))) == len(read_baselines(project.root)) == 1
    assert project.check("-k", "test_work[a]").verdicts == {"test_work[a]": "accepted"}
    project.commit()
    history = project.perfgate("history")
    assert (history.status, "Passed over" in history.output) == (0, False)


@pytest.mark.parametrize(
    ("file", "idle"),
    [
        ("README.md", True),
        ("docs/plot.png", True),
        ("docs/tool.py", False),
        ("pkg/help.md", False),
        ("tests/input.md", False),
        ("parsed.md", False),
    ],
)
def test_only_documents_pass_at_once(project, file, idle):
    project.edit("tests/test_work.py", "import kernel", "import kernel\nINPUT = 'parsed.md'")
    project.write({"pkg/__init__.py": ""}).configure("build: exit 1").commit()
    run = project.write({file: "new"}).check()
    assert (run.status, run.result.get("idle")) == ((0, "nothing affected") if idle else (3, None))


@pytest.mark.parametrize(
    ("config", "arguments", "said"),
    [
        ("", ["-k", "wrok and float16"], "no file of the project has the word 'wrok'"),
        ("", ["-k", "work and"], "Wrong expression passed to '-k'"),
        ("", ["-m", "slwo"], "-m selects nothing"),
        ("", ["tests/test_work.py::test_wrok"], "names nothing"),
        ("benchmarks: tests/test_wok.py", [], "did you mean tests/test_work.py?"),
        ("benchmarks: generated", [], "does not build"),
        ("", ["-k", "wrok or work"], "does not build"),
        ("", ["-k", "not wrok"], "does not build"),
    ],
)
def test_a_slip_is_reported_before_the_build(project, config, arguments, said):
    project.configure(f"build: exit 1\n{config}").commit()
    assert said in project.check(*arguments).output


def test_a_pytest_that_is_too_old_is_named(project, tmp_path):
    (tmp_path / "old/pytest-7.4.4.dist-info").mkdir(parents=True)
    (tmp_path / "old/pytest-7.4.4.dist-info/METADATA").write_text("Name: pytest\nVersion: 7.4.4")
    project.add_to_python_path(tmp_path / "old")
    run = project.check()
    assert (run.status, "has pytest 7.4.4, and the gate needs 8.0 or newer" in run.output) == (2, True)


def test_names_that_are_not_utf8_in_a_locale_that_is_not(project, tmp_path):
    odd = os.fsdecode(b"caf\xe9")
    project.git("mv", "tests/test_work.py", "tests/test_é.py")
    project.write({f"tests/test_{odd}.py": BENCHMARKS}).configure("affected: [{sources: tools}]").commit()
    project.write({f"{odd}.c": ""}).env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    project.add_to_python_path(tmp_path)  # so that it starts afresh
    result = project.check("--markdown", tmp_path / "a.md", "--html", tmp_path / "a.html").result
    assert [case["id"] for case in result["cases"]] == [f"tests/test_é.py::test_work[{name}]" for name in "ab"]
    assert "test_caf\\xe9.py cannot be collected" in result["problems"][0]["message"]
    assert "covers caf\\xe9.c" in result["warnings"][0]


def test_a_closed_pipe_changes_neither_the_result_nor_the_status(project):
    process = project.start("check", "--base", "main", "--json", project.result_file)
    process.stdout.close()
    assert (process.wait(), len(json.loads(project.result_file.read_text())["cases"])) == (0, 2)


def test_error_text_is_no_workflow_command(project):
    run = project.configure('"x\\n::warning::y": 1').check()
    assert (run.status, "warning::y" in run.output, "\n::" in run.output) == (2, True, False)


def test_yaml_aliases_work_and_cannot_multiply_without_end():
    config = parse_config("benchmarks: &tests [tests]\naccuracy: *tests", "file")
    assert config.accuracy == config.benchmarks == ["tests"]
    levels = ["&a0 [x, x]", *(f"&a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60))]
    for text in (f"benchmarks: [{', '.join(levels)}]", "benchmarks: &self [*self]"):
        with pytest.raises(PerfgateError, match="with its aliases it has more than 100,000 values"):
            parse_config(text, "file")


def test_a_scratch_folder_that_runs_no_programs_is_named(project, monkeypatch):
    project.configure("build: exit 126")
    monkeypatch.setattr(os, "statvfs", lambda path: os.statvfs_result([0] * 8 + [os.ST_NOEXEC, 255]))
    result = perfgate.check(perfgate.Options(base="main", folder=project.root, python=sys.executable))
    assert "noexec" in result.warnings[-1]
