"""The manual's examples run, and it names what the product has."""

import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import yaml

import perfgate
from perfgate.cli import app, run
from perfgate.importers.formats import NAMES
from perfgate.model.config import Config, parse_config
from perfgate.model.result import Result

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
    *sorted((ROOT / "ops").rglob("*.md")),
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_benchmark_and_ops_examples(tmp_path):
    examples = [
        block for page in ("README.md", "docs/benchmarks.md", "ops/README.md") for block in blocks(page, "python")
    ]
    for number, example in enumerate(examples):
        (tmp_path / f"test_{number}.py").write_text(example)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "3 passed" in done.stdout, done.stdout


def test_the_library_example(project):
    project.edit("tests/test_work.py", "test_work", "test_gather")
    project.commit()
    [example] = blocks("docs/python.md", "python")
    output = subprocess.check_output([sys.executable, "-c", example], cwd=project.root, env=project.env, text=True)
    assert output.startswith("### ✅ Passed: 2 unchanged")


def test_the_api_reference_has_every_name_and_argument():
    page = (ROOT / "docs/python.md").read_text()
    for name in perfgate.__all__:
        assert re.search(rf"[`=]{name}\b", page), name
        if inspect.isfunction(function := getattr(perfgate, name)):
            assert f"`{name}({', '.join(inspect.signature(function).parameters)})`" in page
    assert [field.name for field in dataclasses.fields(perfgate.Options) if f"`{field.name}`" not in page] == []


def test_the_tutorials_edits_are_right_right_and_wrong(tmp_path):
    kernel, benchmark, faster, slower, wrong = blocks("docs/tutorial.md", "python")
    (tmp_path / "test_speed.py").write_text(benchmark)
    start, statuses = kernel.rpartition("    return")[0], []
    for body in (faster, slower + faster, wrong):
        (tmp_path / "kernel.py").write_text(start + body)
        statuses.append(subprocess.run([sys.executable, "-B", "-m", "pytest", "-q"], cwd=tmp_path).returncode)
    assert statuses == [0, 0, 1]


def test_the_example_of_two_callables():
    [example] = blocks("docs/tuning.md", "python")
    output = subprocess.check_output([sys.executable, "-c", example], text=True)
    assert ("verdict" in output, "error" in output, "result changed" in output) == (True, False, False)


def test_the_file_examples_and_every_key_and_input():
    assert len(parse_config(blocks("docs/configuration.md", "yaml")[0], "example").overrides) == 2
    assert msgspec.json.decode(blocks("docs/formats.md", "json")[0], type=Result).runner == "h200"
    inputs = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
    for page, names in {"configuration.md": Config.__struct_fields__, "action.md": inputs}.items():
        assert [name for name in names if f"`{name}`" not in (ROOT / "docs" / page).read_text()] == []


@pytest.mark.parametrize(
    "page", ["compare.md", "programs.md", "large-libraries.md", "suites.md", "code.md", "upgrades.md"]
)
def test_the_other_configurations(page):
    example = next(block for block in blocks(f"docs/{page}", "yaml") if "jobs:" not in block)
    assert parse_config(example, page) != Config()


def test_every_command_shown_takes_its_options_and_every_format_is_listed(capsys):
    shown = re.findall(r"(?:^|`)perfgate ([a-z-]+)([^`\n]*)", "".join(page.read_text() for page in PAGES), re.MULTILINE)
    known = {command.name or command.callback.__name__.replace("_", "-") for command in app.registered_commands}
    assert known <= {command for command, _ in shown}
    for command, rest in (pair for pair in shown if pair[0] in known):
        assert run([command, "--help"]) == 0
        assert set(re.findall(r"--[a-z-]+", rest)) <= set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    assert [name for name in NAMES if f"| `{name}` |" not in (ROOT / "docs/compare.md").read_text()] == []


def test_help_and_the_plugin_load_nothing_heavy():
    code = "import sys, perfgate.worker.plugin; print(*sys.modules); import perfgate.cli; print(*sys.modules)"
    plugin, command = (
        set(line.split()) for line in subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    )
    assert {name for name in plugin if "perfgate" in name} == {"perfgate", "perfgate.worker", "perfgate.worker.plugin"}
    assert not command & {"msgspec", "jinja2", "requests", "yaml", "perfgate.commands"}


def test_links_lead_somewhere():
    for page in PAGES:
        for file, heading in re.findall(r"\]\(([\w./-]+\.md)(?:#([\w-]+))?\)", page.read_text()):
            titles = re.findall(r"^#+ (.*)", (page.parent / file).read_text(), re.MULTILINE)
            assert not heading or heading in [
                re.sub("[.,%'+`]", "", title.lower()).replace(" ", "-") for title in titles
            ], (page, heading)
