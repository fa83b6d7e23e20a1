"""Changing values in YAML text, and nothing else."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from foresail.files.splicing import SpliceError, YamlText
from foresail.files.trees import APPEND, INSIDE, REMOVED, Named, parse_path, put, spell_path, walk

CPU = ("resources", "requests", "cpu")


def spliced(text, changes, place=None):
    parsed = YamlText.parse(text)
    place = parsed.main if place is None else place
    return parsed.replacing(place, parsed.documents[place].changed(changes, parsed.newline)).text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("cpu: 1   # why\n", "cpu: 250m   # why\n"),
        ("cpu: '1'\n", "cpu: '250m'\n"),
        ('cpu: "1"', 'cpu: "250m"'),
        ("cpu: &cores !!str 1\n", "cpu: &cores !!str 250m\n"),
        ("cpu:\nnext: 1\n", "cpu: 250m\nnext: 1\n"),
        ("{a: 1, cpu: 1 }", "{a: 1, cpu: 250m }"),
        ('{\n  "a": 1\n}\n', '{\n  "a": 1,\n  "cpu": "250m"\n}\n'),
        ("\ufeff# größe 🚀\r\nname: 日本\r\ncpu: 1\r\n", "\ufeff# größe 🚀\r\nname: 日本\r\ncpu: 250m\r\n"),
        ("a: 1 # one\r\n\r\n# end\r\n", "a: 1 # one\r\ncpu: 250m\r\n\r\n# end\r\n"),
        ("a: |\n  text\n\n# end\n", "a: |\n  text\ncpu: 250m\n\n# end\n"),
        ("# nothing yet", "# nothing yet\ncpu: 250m\n"),
        ("# head\n---\ncpu: 1\n---\ncpu: 1\n", "# head\n---\ncpu: 250m\n---\ncpu: 1\n"),
    ],
)
def test_only_the_value_differs(before, after):
    assert spliced(before, {("cpu",): "250m"}) == after


def test_an_empty_block_is_filled_in_the_files_indentation():
    before = "image:\n    tag: v1\nresources: {} # none\n  # limits: later\n"
    after = "image:\n    tag: v1\nresources: # none\n    requests:\n        cpu: 5m\n  # limits: later\n"
    assert spliced(before, {CPU: "5m"}) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a: 1\nlimits:\n  cpu: 1 # gone\n  memory: 1Gi\n", "a: 1\nlimits:\n  memory: 1Gi\n"),
        ("a: 1\nlimits:\n  cpu: 1\nb: 2\n", "a: 1\nb: 2\n"),
        ("limits: {cpu: 1, memory: 1Gi}\n", "limits: {memory: 1Gi}\n"),
        ("limits: {memory: 1Gi, cpu: 1}\n", "limits: {memory: 1Gi}\n"),
    ],
)
def test_a_removed_key_takes_its_emptied_parent_along(before, after):
    assert spliced(before, {("limits", "cpu"): REMOVED}) == after


def test_a_null_is_written_since_it_removes_what_an_earlier_file_sets():
    assert spliced("a: 1\n", {("limits", "cpu"): None}) == "a: 1\nlimits:\n  cpu: null\n"


def test_items_are_added_at_the_lists_own_dash():
    before = "patches:\n-   path: a\n    options:\n    - b\nnext: 1\n"
    after = "patches:\n-   path: a\n    options:\n    - b\n- path: c\nnext: 1\n"
    assert spliced(before, {("patches", APPEND): {"path": "c"}}) == after


def test_yaml_within_a_text_keeps_its_comments():
    before = "values: |\n  # sizes\n  resources:\n    requests:\n      cpu: 1 # one\nnext: 1\n"
    changes = {("values", INSIDE, *CPU): "5m", ("values", INSIDE, "replicas"): 2}
    assert spliced(before, changes) == before.replace("1 # one\n", "5m # one\n  replicas: 2\n")


ANCHORED = "a:\n  resources: &small\n    requests: {cpu: 1, memory: 1Gi}\nb:\n  resources: *small # same\n"


def test_an_alias_is_overridden_so_that_its_anchor_stays():
    after = spliced(ANCHORED, {("b", *CPU): "5m"})
    assert after.startswith(ANCHORED.partition("*small")[0].rstrip())
    assert "<<: *small" in after
    assert yaml.safe_load(after)["b"] == {"resources": {"requests": {"cpu": "5m", "memory": "1Gi"}}}


def test_an_anchor_does_not_change_under_its_other_user():
    with pytest.raises(SpliceError, match=r"b\.resources\.requests\.cpu would change"):
        spliced(ANCHORED, {("a", *CPU): "5m"})


def test_an_anchor_changes_alone_when_all_its_users_want_the_same():
    assert spliced(ANCHORED, {("b", *CPU): "5m", ("a", *CPU): "5m"}) == ANCHORED.replace("cpu: 1", "cpu: 5m")


def test_an_extension_with_one_user_is_where_the_value_is_set():
    before = "x-small: &small\n  cpu: 1\nweb:\n  <<: *small\n  image: web\n"
    assert spliced(before, {("web", "cpu"): "5m"}) == before.replace("cpu: 1", "cpu: 5m")


def test_a_repeated_key_is_refused():
    with pytest.raises(SpliceError, match="appears twice"):
        spliced("cpu: 1\ncpu: 2\n", {("cpu",): "5m"})


def test_a_path_is_spelt_as_it_is_read():
    path = ("spec", "pods", Named("web"), "a.b/c", 0)
    assert parse_path(spell_path(path)) == path


KEYS = st.sampled_from(["a", "b", "é", "on", "x y"])
TREES = st.recursive(
    st.sampled_from(["1Gi", "two\nlines", "é", 7, None]),
    lambda inner: st.dictionaries(KEYS, inner, max_size=3) | st.lists(inner, min_size=1, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, TREES, min_size=1), st.sampled_from([True, False, None, "json"]), st.data())
def test_any_value_can_be_set_in_any_style(tree, style, data):
    tree = json.loads(json.dumps(tree))
    text = json.dumps(tree, indent=1) if style == "json" else yaml.safe_dump(tree, default_flow_style=style)
    mappings = [path for path, value in walk(tree) if isinstance(value, dict)]
    path = (*data.draw(st.sampled_from(mappings)), data.draw(KEYS))
    assert yaml.safe_load(spliced(text, {path: "5m"})) == put(tree, path, "5m")
