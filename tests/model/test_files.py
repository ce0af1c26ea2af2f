"""Configuration, baselines, results and machine names."""

import contextlib
import json
import re
from pathlib import PurePosixPath
from unittest.mock import Mock

import pytest

from perfgate.errors import PerfgateError
from perfgate.host.machine import cpu_model, slug
from perfgate.judge.policy import limits_for
from perfgate.model.baseline import parse_baselines
from perfgate.model.config import Config, read_config
from perfgate.model.result import read_result


@pytest.fixture
def config(tmp_path):
    def config(text, encoding="utf-8"):
        (tmp_path / ".github").mkdir(exist_ok=True)
        (tmp_path / ".github/perfgate.yml").write_bytes(text.encode(encoding))
        return read_config(tmp_path)

    return config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_configuration_as_people_write_it(config, encoding):
    text = "threshold: 5 %\r\nbenchmarks: ./tests/perf/\r\naccuracy:\r\n"
    text += "accuracy_args: -m 'not slow'\r\nenv: {THREADS: 4}\r\n"
    expected = Config(threshold=0.05, benchmarks=["tests/perf"], accuracy_args=["-m", "not slow"], env={"THREADS": "4"})
    assert config(text, encoding) == expected
    assert config("# nothing yet\n", encoding) == Config()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("threshold: 5", "`threshold`: 5 is not a percentage"),
        ("threshold: 0.05", "is not a percentage"),
        ("threshold: -2%", "is not a percentage"),
        ("threshold: 0%", "can never be met"),
        ("threshold: 2%\nthreshold: 50%", "line 2: `threshold` is set twice"),
        ("benchmarks: [a\nbuild: b", "line 2"),
        ("- a", "expected `key: value` lines"),
        ("overrides: [{runer: a}]", "unknown key `runer`; did you mean `runner`?"),
        ("fail_on: [slow]", "'slow' - at `fail_on[0]`"),
        ("benchmarks: [../other]", "not a path inside the repository"),
        ("benchmarks: [3]", "not a path inside the repository"),
        ("machine: ../etc", "at `machine`"),
        ("timeout: 0", "at `timeout`"),
        ("build: [make]", "Expected `str | null`, got `array` - at `build`"),
        ("env: {DEBUG: no}", "put it in quotes"),
        ("accuracy_args: -k 'a", "No closing quotation"),
        ("a: \0", "unacceptable character"),
    ],
)
def test_broken_configuration(config, text, said):
    with pytest.raises(PerfgateError, match=rf"^\.github/perfgate\.yml.*{re.escape(said)}"):
        config(text)


def test_later_overrides_win_and_brackets_in_patterns_are_plain(config):
    found = config("threshold: 3%\noverrides: [{runner: arm-*, threshold: 4%}, {cases: '*[fp16-*]', threshold: 9%}]")
    places = [("x86", "t::a[f]"), ("arm-1", "t::a[f]"), ("arm-1", "t::a[fp16-8]"), ("arm-1", None)]
    assert [limits_for(found, *place).threshold for place in places] == [0.03, 0.04, 0.09, 0.04]


ENTRY = {
    "id": "t/test_a.py::test_a",
    "time": 1,
    "measured": {"at": "x", "commit": "a" * 40, "clean": True, "hardware": "x"},
}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "it is empty"),
        ('{"format": 1, "cases": [\n<<<<<<< HEAD\n', "merge conflict markers"),
        ('{"format": 2}', "upgrade perfgate"),
        (json.dumps({"format": 1, "cases": [ENTRY, ENTRY]}), "a second time"),
        (json.dumps({"format": 1, "cases": [ENTRY | {"time": 0}]}), "cases[0].time"),
        (
            json.dumps({"format": 1, "cases": [ENTRY | {"id": "test_b.py::test_b"}]}),
            "move that line to baselines/box/test_b.json",
        ),
    ],
)
def test_broken_baselines(text, said):
    with pytest.raises(PerfgateError, match=rf"^baselines/box/test_a\.json.*{re.escape(said)}"):
        parse_baselines([(PurePosixPath("baselines/box/test_a.json"), text)])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"format": 1, "runner": "a", "cases": [{"id": "x", "verdict": "fine", "change": 0}]}', "cases[0].verdict"),
        ('{"format": 1, "runner": "a", "cases": [{"id": "x", "verdict": "slower", "change": NaN}]}', "malformed"),
        ('{"format": 1, "runner": "a"', "truncated"),
        ('{"x": ' + "[" * 100_000, "nested too deeply"),
        ("[]", "Expected `object`"),
    ],
    ids=range(5),
)
def test_broken_results(tmp_path, text, said):
    (tmp_path / "result.json").write_text(text)
    with pytest.raises(PerfgateError, match=rf"result\.json is broken: .*{re.escape(said)}"):
        read_result(tmp_path / "result.json")


@pytest.mark.parametrize(("depth", "refused"), [(32, False), (33, True), (1_000_000, True)])
def test_the_limit_on_nesting_counts_brackets_outside_strings(tmp_path, depth, refused):
    unknown = '[{"a": 0},' * (depth - 2) + "[]" + "]" * (depth - 2)
    runner = json.dumps('\\"' + "[" * 99 + "\\")
    (tmp_path / "result.json").write_text(f'{{"format": 1, "runner": {runner}, "cases": [], "x": {unknown}}}')
    with pytest.raises(PerfgateError, match="past 32 levels") if refused else contextlib.nullcontext():
        read_result(tmp_path / "result.json")


def test_the_limit_on_size_needs_no_reading(tmp_path):
    with (tmp_path / "result.json").open("w") as file:
        file.truncate(1 << 40)
    with pytest.raises(PerfgateError, match="larger than 256 MiB"):
        read_result(tmp_path / "result.json")


@pytest.mark.parametrize(("item", "count", "said"), [("{}", 1_000_001, "objects"), ("0", 12_000_001, "values")])
def test_a_small_file_of_very_many_values_is_refused_before_it_is_parsed(tmp_path, item, count, said):
    (tmp_path / "result.json").write_text('{"format": 1, "cases": [' + f"{item}," * count)
    with pytest.raises(PerfgateError, match=rf"result\.json has more than [\d,]+ {said}"):
        read_result(tmp_path / "result.json")


@pytest.mark.parametrize("step", ["xopen.xopen", "webencodings.decode", "msgspec.json.decode"])
def test_running_out_of_memory_is_named(tmp_path, monkeypatch, step):
    (tmp_path / "result.json").write_text('{"format": 1, "runner": "a", "cases": []}')
    monkeypatch.setattr(step, Mock(side_effect=MemoryError))
    with pytest.raises(PerfgateError, match=r"not enough memory to read .*result\.json"):
        read_result(tmp_path / "result.json")


def arm(*parts):
    return "".join(f"processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: {part}\n\n" for part in parts)


@pytest.mark.parametrize(
    ("cpuinfo", "name"),
    [
        ("model name\t: Intel(R) Xeon(R) Platinum 8375C CPU @ 2.90GHz\n", "intel-xeon-platinum-8375c"),
        ("model name\t: AMD EPYC 7763 64-Core Processor\n", "amd-epyc-7763"),
        ("cpu family\t: 25\nmodel\t\t: 1\nmodel name\t: AMD EPYC\n", "amd-epyc-family-25-model-1"),
        (arm(*["0xd0c"] * 64), "neoverse-n1"),  # Graviton2
        (arm(*["0xd40"] * 64), "neoverse-v1"),  # Graviton3
        (arm(*["0xd4f"] * 72), "neoverse-v2"),  # Grace, and Graviton4
        (
            arm("0xd40", "0xd40").replace("CPU impl", "model name\t: ARMv8 Processor rev 1 (v8l)\nCPU impl"),
            "neoverse-v1",
        ),
        (arm("0xd05", "0xd0b"), "cortex-a55-cortex-a76"),
        (arm("0xd0b", "0xd05", "0xd0b"), "cortex-a55-cortex-a76"),
        (arm("0xfff"), "arm-0x41-0xfff"),
    ],
)
def test_machine_names(cpuinfo, name):
    assert slug(cpu_model(cpuinfo)) == name
