"""What has been released keeps working. The files under tests/released were written by the release that they name."""

import importlib.metadata
import inspect
import json
import re
import shutil
from pathlib import Path

import msgspec
import pytest
import typer
import yaml

import perfgate
from perfgate.cli import app
from perfgate.github.artifacts import artifact_name
from perfgate.github.client import Client
from perfgate.github.comment import Destination, post
from perfgate.model.baseline import read_baselines, write_entries
from perfgate.model.config import parse_config
from perfgate.model.kernels import read_signatures, write_signatures
from perfgate.model.result import write_result
from perfgate.project.git import Repository
from perfgate.project.measured import read_timelines

ROOT = Path(__file__).parents[2]
FIRST, SECOND = (ROOT / "tests/released" / name for name in ("faf33ca", "2778b8e"))
FIGURE = re.compile(r"&nbsp;\w+|[\d.]+ (?:µs|GB/s)|[+−]\d+\.\d%")
NAMES = json.loads((SECOND / "names.json").read_text())  # what the manual shows
RESULTS = {
    file: file.stem != "shard-2" for file in ROOT.glob("tests/released/*/*.json") if file.with_suffix(".md").exists()
}
each_release = pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda folder: folder.name)


def test_the_librarys_names_remain_and_its_functions_take_the_same_arguments():
    assert all(callable(getattr(perfgate, name)) for name in NAMES["names"])
    for name, parameters in NAMES["functions"].items():
        assert list(inspect.signature(getattr(perfgate, name)).parameters)[: len(parameters)] == parameters


def test_flags_action_inputs_and_entry_points_remain():
    commands = typer.main.get_command(app).commands
    for command, flags in NAMES["flags"].items():
        assert set(flags) <= {flag for parameter in commands[command].params for flag in parameter.opts}
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    assert all(set(names) <= set(action[kind]) for kind, names in NAMES["action"].items())
    points = {(point.group, point.value) for point in importlib.metadata.distribution("perfgate").entry_points}
    assert points >= {("console_scripts", "perfgate.cli:main"), ("pytest11", "perfgate.worker.plugin")}


def facts(comment):
    """Its headline, its commands, and each row's verdict and figures. How a case is named and laid out may change."""
    rows = [line for line in comment.splitlines() if "&nbsp;" in line]
    figures = [FIGURE.findall(row.replace("\N{NO-BREAK SPACE}", " ")) for row in rows]
    return comment.splitlines()[0], re.findall(r"`perfgate .*`", comment), figures


@pytest.mark.parametrize("file", sorted(RESULTS), ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_result_opens_whole_and_its_comment_says_the_same(file, tmp_path):
    result = perfgate.read_result(file)
    write_result(result, tmp_path / "again.json")
    added = {"origin": "files"} if file.stem == "files" else {}
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(file.read_text()) | added
    assert perfgate.status_of(result) == RESULTS[file]
    assert facts(perfgate.render_markdown(result)) == facts(file.with_suffix(".md").read_text())


def test_shards_merge_as_they_did():
    merged = perfgate.merge_results([perfgate.read_result(FIRST / f"shard-{index}.json") for index in (1, 2)])
    assert facts(perfgate.render_markdown(merged)) == facts((FIRST / "merged.md").read_text())


@each_release
def test_a_configuration_reads_as_it_did(release):
    config = msgspec.json.decode(msgspec.json.encode(parse_config((release / "perfgate.yml").read_text(), "it")))
    released = json.loads((release / "perfgate-as-read.json").read_text())
    assert released.pop("overrides")[0].items() <= config["overrides"][0].items()
    assert released.items() <= config.items()


@each_release
def test_baselines_and_signatures_open_whole(release, tmp_path):
    write_entries(tmp_path, "box", {}, read_baselines(release)["box"])
    write_signatures(tmp_path, "box", {}, read_signatures(release))
    for file in release.glob("baselines/**/*.json"):
        assert (tmp_path / file.relative_to(release)).read_text() == file.read_text()


def test_a_measured_history_opens_whole(project):
    kept = Path(shutil.copy(SECOND / "perfgate-history.json", project.root / ".git"))
    timelines = read_timelines(Repository(project.root))
    assert json.loads(msgspec.json.encode(timelines)) == json.loads(kept.read_text())["timelines"]


def test_released_baselines_still_gate(project):
    shutil.copytree(FIRST / "baselines", project.root / "baselines")
    project.configure("machine: box").commit()
    project.cost(b=1.5)
    assert project.perfgate("check", "-k", "work").verdicts == {"test_work[a]": "unchanged", "test_work[b]": "slower"}


def test_a_released_comment_is_updated_and_artifacts_and_locks_keep_their_names(github, project):
    github.add("<!-- perfgate key=default run=5.1 -->\n" + (FIRST / "base.md").read_text())
    to = Destination.from_environment(github.environment(RUN_ID="6", RUN_ATTEMPT="1"))
    post(Client(to.api_url, to.token), to, "new")
    assert [comment["body"] for comment in github.comments] == ["<!-- perfgate key=default run=6.1 -->\nnew"]

    name = artifact_name("default", perfgate.read_result(FIRST / "shard-1.json"))
    assert re.fullmatch(r"perfgate--default--box-1-2--attempt-0--[0-9a-f]{6}", name)
    project.check()
    assert all(re.fullmatch(r"core-\d+\.lock", lock.name) for lock in Path(project.env["PERFGATE_LOCKS"]).iterdir())
