"""What the words in a path or a namespace say about its environment."""

import re

_ENVIRONMENTS = {
    **dict.fromkeys(("prod", "prd", "production", "live"), "production"),
    **dict.fromkeys(("staging", "stage", "stg"), "staging"),
    **dict.fromkeys(("dev", "development"), "development"),
    **dict.fromkeys(("test", "tests", "testing"), "test"),
    **{word: word for word in ("preprod", "qa", "uat", "sandbox", "preview", "local")},
}


def words_in(text: str) -> set[str]:
    """Split a text into words, with one spelling for each usual environment."""
    return {_ENVIRONMENTS.get(word, word) for word in re.findall(r"[a-z0-9]+", text.lower())}


def environments_in(text: str) -> set[str]:
    return words_in(text) & set(_ENVIRONMENTS.values())
