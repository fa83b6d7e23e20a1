import pytest


@pytest.mark.parametrize("command", [["plan"], ["rightsize"], ["pack", "--usage"]])
def test_a_patch_format_without_a_folder_is_refused(foresail, command):
    run = foresail(*command, "--patch-format", "helm")
    assert run.code == 2
    assert "Add --patch DIR" in run.err
