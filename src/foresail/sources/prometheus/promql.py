"""PromQL from parts that users name. Their text is always quoted, so it can never become part of a query."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from foresail.model.errors import InputError
from foresail.sources.labels import SWARM_SERVICE

CONTAINERS = ('container!=""', 'container!="POD"', 'image!=""', 'pod!=""')
"""cAdvisor also reports each pod's total, which would count every container twice."""
TASKS = (f'{SWARM_SERVICE}!=""',)
PLACEHOLDER = "$scope"

_MATCHER = re.compile(r"\s*([a-zA-Z_][a-zA-Z0-9_]*)\s*(=~|!~|!=|=)(.*)", re.DOTALL)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def one_of(label: str, values: Iterable[str], suffix: str = "") -> str:
    """A matcher for any of these values, each followed by the pattern `suffix`."""
    escaped = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) + suffix for value in sorted(values))
    return f"{label}=~{quoted('|'.join(escaped))}"


def duration(milliseconds: int) -> str:
    return f"{milliseconds}ms" if milliseconds % 1000 else f"{milliseconds // 1000}s"


@dataclass(frozen=True)
class Scope:
    """The matchers that every selector carries, such as the one that picks a cluster."""

    matchers: tuple[str, ...] = ()

    @classmethod
    def parse(cls, texts: Iterable[str]) -> "Scope":
        """From `cluster=prod`, `job!=old` or `region=~eu.*`."""
        matchers = []
        for text in texts:
            if not (match := _MATCHER.fullmatch(text)):
                raise InputError(f"'{text}' is not a label matcher. Write it like cluster=prod.")
            value = re.sub(r'^"([^"]*)"$', r"\1", match[3].strip())
            matchers.append(f"{match[1]}{match[2]}{quoted(value)}")
        return cls(tuple(matchers))

    def where(self, *matchers: str) -> "Scope":
        return Scope((*self.matchers, *matchers))

    def select(self, metrics: str | Sequence[str], *matchers: str) -> str:
        """A selector for one metric or several."""
        if isinstance(metrics, str):
            inside = ",".join((*self.matchers, *matchers))
            return f"{metrics}{{{inside}}}" if inside else metrics
        return self.select("", one_of("__name__", metrics), *matchers)

    def fill(self, query: str) -> str:
        """A user's query with the matchers in place of `$scope`. It must not read other clusters' series."""
        if not self.matchers:
            return re.sub(rf"{re.escape(PLACEHOLDER)}\s*,?", "", query)
        filled = query.replace(PLACEHOLDER, ",".join(self.matchers))
        if not all(matcher in filled for matcher in self.matchers):
            raise InputError(
                f"--match does not reach into your query. Put {PLACEHOLDER} in each of its selectors, "
                f"as in requests_total{{{PLACEHOLDER}}}."
            )
        return filled
