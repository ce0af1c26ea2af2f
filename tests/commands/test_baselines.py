"""`update-baselines`, and checks against baselines' commits and numbers."""

import json
import shutil

import pytest

A, B = "test_work[a]", "test_work[b]"
FILE = "baselines/box/test_work.json"


@pytest.fixture(scope="session")
def measured(tmp_path_factory):
    """Where the first test leaves its repository for the others, since measuring takes seconds."""
    return tmp_path_factory.mktemp("measured") / "repository"


@pytest.fixture
def project(project, measured):
    """With baselines, measured and committed."""
    if measured.exists():
        shutil.rmtree(project.root)
        shutil.copytree(measured, project.root)
        return project
    project.configure("machine: box").commit()
    assert project.perfgate("update-baselines").status == 0
    project.commit()
    shutil.copytree(project.root, measured)
    return project


def entries(project, file=FILE):
    return {entry["id"].partition("::")[2]: entry for entry in json.loads((project.root / file).read_text())["cases"]}


def test_the_file_has_one_sorted_case_a_line_and_stays_as_it_is(project):
    text = (project.root / FILE).read_text()
    assert [json.loads(line.rstrip(","))["id"] for line in text.splitlines()[1:-1]] == [
        f"tests/test_work.py::{c}" for c in (A, B)
    ]
    entry = entries(project)[A]
    assert (entry["time"], entry["measured"]["commit"], entry["measured"]["clean"]) == (
        1e-4,
        project.git("rev-parse", "HEAD~"),
        True,
    )
    project.cost(a=1.01)
    assert "No baseline has changed" in project.perfgate("update-baselines").output
    assert (project.root / FILE).read_text() == text


def test_creep_passes_each_pull_request_and_fails_against_the_baselines_after_squash_merges(project):
    for step in range(1, 7):
        project.git("checkout", "-qb", "feature")
        project.cost(a=1.015**step)
        project.commit()
        if step == 6:
            assert project.check().status == 0
        project.git("checkout", "-q", "main")
        project.git("merge", "-q", "--squash", "feature")
        project.commit()
        project.git("branch", "-qD", "feature")
    run = project.perfgate("check")
    assert (run.status, run.verdicts) == (1, {A: "slower", B: "unchanged"})
    assert run.cases[A]["change"] == pytest.approx(1.015**6 - 1)


def test_a_slowdown_is_accepted_by_its_baseline_and_survives_a_squash_merge(project):
    untouched = entries(project)[B]
    project.git("checkout", "-qb", "feature")
    project.cost(a=1.3)
    project.commit()
    update = project.perfgate("update-baselines", "--base", "main")
    assert "slowdown absorbed: tests/test_work.py::test_work[a]: time 100 µs → 130 µs +30.0%" in update.output
    assert (entries(project)[A]["accepted"], entries(project)[B]) == ({"time": 0.3}, untouched)
    project.commit()
    run = project.check()
    assert (run.status, run.verdicts) == (0, {A: "accepted", B: "unchanged"})

    project.cost(a=1.6)
    run = project.check()
    assert (run.status, "accepts +30.0%, and the slowdown is clearly more" in run.output) == (1, True)

    project.git("checkout", "-qf", "main")
    project.git("merge", "--squash", "feature")
    squashed = project.commit()
    project.git("branch", "-D", "feature")
    project.cost(a=1.3 * 1.2)
    project.commit()
    run = project.perfgate("check")
    assert (run.cases[A]["before_commit"], run.cases[A]["change"]) == (squashed, pytest.approx(0.2))
    assert run.verdicts == {A: "slower", B: "unchanged"}


def test_an_old_acceptance_does_not_cover_a_new_slowdown(project):
    project.cost(a=1.3)
    project.perfgate("update-baselines")
    assert project.perfgate("check").verdicts[A] == "accepted"
    project.commit()
    project.cost(a=1.3 * 1.1)
    assert project.check().verdicts[A] == "slower"


def test_stored_numbers_have_a_wide_tolerance_and_need_no_old_build(project):
    project.cost(a=1.2, b=2.0)
    project.edit("tests/test_work.py", "reference=name.upper, ", "")
    run = project.perfgate("check", "--stored")
    assert (run.status, run.verdicts) == (1, {A: "unchanged", B: "slower"})
    assert "before side" not in run.output


def test_numbers_from_other_hardware_never_fail_a_run(project):
    project.edit(FILE, entries(project)[A]["measured"]["hardware"], "Abacus")
    project.cost(a=9.0)
    run = project.perfgate("check", "--stored")
    assert (run.status, set(run.verdicts.values())) == (3, {"incomparable"})


def test_a_machine_without_baselines_borrows_commits_and_acceptances_but_no_numbers(project):
    project.configure("machine: other").commit()
    project.cost(a=1.3)
    run = project.perfgate("check")
    assert (run.verdicts[A], "baseline" in run.cases[A]) == ("slower", False)
    assert project.perfgate("check", "--stored").status == 3
    project.configure("machine: box").perfgate("update-baselines")
    assert project.configure("machine: other").check().verdicts[A] == "accepted"


def test_distance_from_the_baseline_is_a_warning_against_a_base(project):
    project.cost(a=2.0)
    project.edit(FILE, '"python":"', '"python":"2.7 not ')
    project.commit()
    run = project.check()
    assert (run.status, run.cases[A]["baseline"]) == (0, 1e-4)
    assert "already +100% from the committed baseline" in run.output
    assert "Changed since the baselines were measured: python 2.7 not" in run.output


def test_a_case_that_is_gone_must_be_pruned(project):
    project.edit("tests/test_work.py", ', "b"]', "]")
    for arguments in (["--base", "main"], [], ["--stored"]):
        run = project.perfgate("check", *arguments)
        assert (run.status, run.verdicts[B]) == (3, "removed")
    assert "pruned: tests/test_work.py::test_work[b]" in project.perfgate("update-baselines").output
    assert list(entries(project)) == [A]
    assert project.check().status == 0


def test_what_was_not_selected_or_not_measured_is_left_alone(project):
    old = entries(project)
    project.cost(a=2.0, b=2.0)
    project.perfgate("update-baselines", "-k", "a]")
    assert (entries(project)[A]["time"], entries(project)[B]) == (2e-4, old[B])
    project.edit("tests/test_work.py", "import kernel", "import kernel, missing")
    text = (project.root / FILE).read_text()
    assert project.perfgate("update-baselines").status == 3
    assert (project.root / FILE).read_text() == text


def test_nothing_is_written_when_accuracy_fails(project):
    project.cost(a=2.0)
    project.edit("kernel.py", "return name.upper()", "return 'A'")
    run = project.perfgate("update-baselines")
    assert (run.status, "No baseline was written: accuracy fails" in run.output) == (1, True)
    assert not project.git("status", "--porcelain", "baselines")


def test_baselines_can_be_taken_from_a_result(project, tmp_path):
    project.cost(a=1.3)
    project.check()
    saved = project.result_file.rename(tmp_path / "runner.json")
    assert project.perfgate("update-baselines", "--from", saved).status == 0
    assert project.check().verdicts[A] == "accepted"


def test_a_baseline_whose_commit_no_longer_builds_can_be_renewed(project):
    project.configure("machine: box\nbuild: test -e added").write({"added": ""}).commit()
    run = project.perfgate("check")
    assert (run.status, "--stored" in run.output) == (3, True)
    assert project.perfgate("update-baselines").status == 0
    project.commit()
    assert project.perfgate("check").status == 0


def test_without_baselines_or_a_base_there_is_nothing_to_compare_with(project):
    project.git("rm", "-rq", "baselines")
    run = project.perfgate("check")
    assert (run.status, "--base REF" in run.output) == (3, True)


def test_a_shallow_clone_says_so(project, tmp_path):
    project.commit()
    project.git("clone", "-q", "--depth=1", project.root.as_uri(), str(tmp_path / "shallow"))
    run = project.perfgate("check", cwd="../shallow")
    assert (run.status, "git fetch --unshallow" in run.output) == (2, True)
