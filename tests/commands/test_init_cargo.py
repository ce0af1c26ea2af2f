import os
import re
import shutil
import subprocess

import pytest

from perfgate.commands.init import init
from perfgate.importers.formats import parse_readings
from perfgate.model.config import read_config
from perfgate.sources.programs.filters import filter_for

CRITERION, DIVAN = "criterion_main!(all);", "fn main() { divan::main() }"
LIBTEST = "#![feature(test)]\nextern crate test;\n#[bench] fn sum(b: &mut test::Bencher) {}"
MATURIN = "[build-system]\nrequires = ['maturin>=1']\nbuild-backend = 'maturin'\n[project]\nname = 'a'"


def package(name, more=""):
    return f"[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n{more}\n"


def bench(name, more=""):
    return f"[[bench]]\nname = '{name}'\nharness = false\n{more}\n"


def configured(empty, files):
    setup, config = init(folder=empty.write(files).root), read_config(empty.root)
    return "\n".join(setup.to_do), config.build, {command.name: command.run for command in config.commands}


def test_declared_and_discovered_targets(empty):
    declared = bench("sort", "path = 'benches/s.rs'\nrequired-features = ['a', 'b']") + bench("tree") + bench("own")
    files = {
        "Cargo.toml": package("k", declared + bench("old") + bench("off", "bench = false")),
        "benches/s.rs": f"group.measurement_time(LONG);\n{CRITERION}",
        "benches/tree/main.rs": DIVAN,
        "benches/own.rs": f"// {CRITERION}\nfn main() {{}}",
        "benches/old.rs": "benchmark_main!(all);",
        "benches/off.rs": DIVAN,
        "benches/plain.rs": LIBTEST,
        "benches/forgotten.rs": CRITERION,
        "benches/helpers.rs": "pub fn data() {}",
        "src/lib.rs": LIBTEST,
    }
    to_do, build, runs = configured(empty, files)
    assert list(runs) == ["sort", "tree", "old", "plain"]
    assert ("--noplot" in runs["sort"], "--max-time" in runs["tree"]) == (True, True)
    assert all(run.endswith('"$@"') for run in runs.values())
    assert "\nbench sort . --bench sort --features a,b\n" in build
    assert "\nRUSTC_BOOTSTRAP=1 bench plain . --bench plain\n" in build
    for said in ("`commands`: benches/own.rs.", "]]: benches/forgotten.rs.", "`: src/lib.rs.", "them: benches/s.rs."):
        assert said in to_do


def test_a_workspaces_members(empty):
    files = {"Cargo.toml": "[workspace]\nmembers = ['crates/*', 'examples/listed']\nexclude = ['crates/out']"}
    for folder in ("crates/a", "crates/out", "examples/listed", "linked", "stranger", "vendor/theirs", "apart"):
        files[f"{folder}/Cargo.toml"] = package(os.path.basename(folder))
        files[f"{folder}/benches/main.rs"] = LIBTEST
    files["crates/a/Cargo.toml"] += "[dependencies]\nlinked = {path = '../../linked'}"
    files["apart/Cargo.toml"] += "[workspace]"
    files["crates/broken/Cargo.toml"] = files["tests/broken/Cargo.toml"] = "[package"
    to_do, _, runs = configured(empty, files)
    assert set(runs) == {"a-main", "listed-main", "linked-main", "apart-main"}
    assert runs["a-main"].startswith("cd crates/a && ")
    assert ("crates/broken/Cargo.toml cannot be read" in to_do, "tests/broken" in to_do) == (True, False)


@pytest.mark.parametrize(
    "manifest", [package("k", "autobenches = false") + bench("a"), f"[package]\nname = 'k'\n{bench('a')}"]
)
def test_a_package_that_turns_discovery_off(empty, manifest):
    assert list(configured(empty, {"Cargo.toml": manifest, "benches/a.rs": DIVAN, "benches/b.rs": LIBTEST})[2]) == ["a"]


@pytest.mark.parametrize(
    ("version", "source", "times"),
    [
        ("0.4", CRITERION, ["0.02", "0.05"]),
        ("^0.3", CRITERION, ["1", "1"]),
        ("0.3.5", f"config = Criterion::default().warm_up_time(A).measurement_time(B); {CRITERION}", []),
    ],
)
def test_an_old_criterion_takes_only_whole_seconds(empty, version, source, times):
    tables = f"[dev-dependencies]\ncriterion.workspace = true\n[workspace.dependencies]\ncriterion = '{version}'\n"
    to_do, _, runs = configured(empty, {"Cargo.toml": package("k", tables + bench("a")), "benches/a.rs": source})
    assert (re.findall(r"-time (\S+)", runs["a"]), "criterion's times" in to_do) == (times, "1" in times)


def test_a_maturin_package_in_a_folder(empty):
    files = {"pyproject.toml": "[dependency-groups]\nlint = ['maturin']", "crates/py/pyproject.toml": MATURIN}
    _, build, _ = configured(empty, files | {"examples/one/pyproject.toml": MATURIN})
    assert [line.split()[-1] for line in build.splitlines() if "pip install" in line] == ["./crates/py"]
    assert "CARGO_TARGET_DIR=" in build


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs Cargo")
def test_what_it_writes_builds_and_runs_the_wanted_cases(empty, tmp_path):
    source = f"""{LIBTEST}
        #[bench] fn sum_all(b: &mut test::Bencher) {{ panic!() }}
        #[bench] fn reads(b: &mut test::Bencher) {{ std::fs::read("data").unwrap(); }}
    """
    files = {"Cargo.toml": '[workspace]\nmembers = ["it\'s"]\n[profile.bench]\nstrip = true', "it's/data": ""}
    files |= {"it's/Cargo.toml": package("k"), "it's/src/lib.rs": "", "it's/benches/my-bench.rs": source}
    _, build, runs = configured(empty, files)
    env = os.environ | {"PERFGATE_ROOT": str(empty.root), "PERFGATE_SITE": str(tmp_path / "site")}

    def bash(script, *arguments):
        shell = ["bash", "-e", "-o", "pipefail", "-c", script, "bash", *arguments]
        return subprocess.run(shell, cwd=empty.root, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout

    bash(build)
    readings = parse_readings(bash(runs["my-bench"], *filter_for("rustc", ["sum", "reads"]).arguments), "output")
    assert (readings.harness, set(readings.by_id)) == ("rustc", {"sum", "reads"})
    assert b".symtab" in (tmp_path / "site/bin/my-bench").read_bytes()
