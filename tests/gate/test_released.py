"""What has been released keeps working. The files under tests/released were written by the release that they name."""

import importlib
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
from perfgate.model.result import write_result

ROOT = Path(__file__).parents[2]
RELEASE = ROOT / "tests/released/faf33ca"
FIGURE = re.compile(r"&nbsp;\w+|[\d.]+ (?:µs|GB/s)|[+−]\d+\.\d%")
NAMES = json.loads((RELEASE / "names.json").read_text())


@pytest.mark.parametrize(("name", "parameters"), NAMES["parameters"].items())
def test_each_name_is_where_it_was_and_takes_the_same_arguments_in_order(name, parameters):
    module, _, path = name.partition(":")
    found = importlib.import_module(module)
    for attribute in path.split("."):
        found = getattr(found, attribute)
    assert callable(found)
    if parameters:
        now = list(inspect.signature(found).parameters.values())
        assert [parameter.name for parameter in now[: len(parameters)]] == parameters
        assert all(parameter.default is not parameter.empty for parameter in now[len(parameters) :])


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


def facts_of(name):
    return facts((RELEASE / f"{name}.md").read_text())


@pytest.mark.parametrize(("name", "status"), [("base", 1), ("stored", 1), ("shard-1", 1), ("shard-2", 0)])
def test_a_result_opens_whole_and_its_comment_says_the_same(name, status, tmp_path):
    result = perfgate.read_result(RELEASE / f"{name}.json")
    write_result(result, tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads((RELEASE / f"{name}.json").read_text())
    assert perfgate.status_of(result) == status
    assert facts(perfgate.render_markdown(result)) == facts_of(name)


def test_shards_merge_as_they_did():
    merged = perfgate.merge_results([perfgate.read_result(RELEASE / f"shard-{index}.json") for index in (1, 2)])
    assert facts(perfgate.render_markdown(merged)) == facts_of("merged")


def test_a_configuration_reads_as_it_did():
    config = msgspec.json.decode(msgspec.json.encode(parse_config((RELEASE / "perfgate.yml").read_text(), "it")))
    released = json.loads((RELEASE / "perfgate-as-read.json").read_text())
    unset = dict.fromkeys(["moved_code", "host_memory_threshold", "import_time_threshold"])
    released["overrides"] = [override | unset for override in released["overrides"]]
    assert released.items() <= config.items()


def test_baselines_open_whole_and_still_gate(project, tmp_path):
    write_entries(tmp_path, "box", {}, read_baselines(RELEASE)["box"])
    file = "baselines/box/test_work.json"
    assert (tmp_path / file).read_text() == (RELEASE / file).read_text()

    shutil.copytree(RELEASE / "baselines", project.root / "baselines")
    project.configure("machine: box").commit()
    project.cost(b=1.5)
    assert project.perfgate("check", "-k", "work").verdicts == {"test_work[a]": "unchanged", "test_work[b]": "slower"}


def test_a_released_comment_is_updated_and_artifacts_and_locks_keep_their_names(github, project):
    github.add("<!-- perfgate key=default run=5.1 -->\n" + (RELEASE / "base.md").read_text())
    to = Destination.from_environment(github.environment(RUN_ID="6", RUN_ATTEMPT="1"))
    post(Client(to.api_url, to.token), to, "new")
    assert [comment["body"] for comment in github.comments] == ["<!-- perfgate key=default run=6.1 -->\nnew"]

    name = artifact_name("default", perfgate.read_result(RELEASE / "shard-1.json"))
    assert re.fullmatch(r"perfgate--default--box-1-2--attempt-0--[0-9a-f]{6}", name)
    project.check()
    assert all(re.fullmatch(r"core-\d+\.lock", lock.name) for lock in Path(project.env["PERFGATE_LOCKS"]).iterdir())
