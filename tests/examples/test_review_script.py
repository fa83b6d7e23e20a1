"""The weekly job's own script, against a local remote."""

import pytest
import yaml
from builders.histories import save
from builders.reviews import deployed, recorded
from fakes.forge import EXAMPLE, Forge

BRANCH = "foresail/review"


@pytest.fixture
def forge(tmp_path):
    return Forge(tmp_path, {"app.yaml": yaml.safe_dump(deployed())})


def review(forge, history, *more):
    source = save(forge.folder / "usage.parquet", history)
    return forge.run(
        EXAMPLE / "review.sh", "rightsize", source, "--cluster", "app.yaml", "--edit", ".", *more
    )


def cpu_request(forge, branch):
    manifest = yaml.safe_load(forge.on_remote("show", f"{branch}:app.yaml"))
    return manifest["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"]


def test_one_pull_request_is_opened_kept_up_to_date_and_closed(forge):
    done = review(forge, recorded(), "--max-cut", "50%")
    assert done.returncode == 0, done.stderr
    (pull,) = forge.pulls
    assert (pull["head"], pull["base"], pull["title"]) == (BRANCH, "main", "Change 1 workload")
    assert "app cpu request: 1 → 500m" in pull["body"]
    assert (cpu_request(forge, "main"), cpu_request(forge, BRANCH)) == ("1", "500m")
    assert forge.on_remote("diff", "--name-only", "main", BRANCH) == "app.yaml\n"

    assert review(forge, recorded(), "--max-cut", "30%").returncode == 0
    (pull,) = forge.pulls
    assert "1 → 700m" in pull["body"]
    assert cpu_request(forge, BRANCH) == "700m"
    assert forge.on_remote("rev-list", "--count", f"main..{BRANCH}") == "1\n"

    assert review(forge, recorded(), "--max-cut", "0%").returncode == 0
    assert [pull["state"] for pull in forge.pulls] == ["closed"]


def test_a_branch_that_someone_added_to_is_left_alone(forge):
    forge.git("switch", "--create", BRANCH)
    forge.push({"app.yaml": yaml.safe_dump(deployed(cpu="800m"))})
    forge.git("switch", "main")
    forge.run("gh", "pr", "create", "--base", "main", "--head", BRANCH)
    done = review(forge, recorded())
    assert (done.returncode, cpu_request(forge, BRANCH)) == (0, "800m")
    assert "left as it is" in done.stdout


def test_a_review_that_fails_pushes_nothing(forge):
    assert review(forge, recorded(), "--max-cut", "lots").returncode == 2
    assert (forge.pulls, forge.on_remote("branch", "--list", BRANCH)) == ([], "")


def test_files_that_were_lying_about_are_not_committed(forge):
    (forge.checkout / "token").write_text("secret")
    assert review(forge, recorded()).returncode == 2
    assert not forge.pulls
