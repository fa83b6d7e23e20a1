"""Declared, recommended and applied sizes, and the money between them, as `foresail status` shows them."""

from collections.abc import Sequence

from foresail.model.status import NamespaceTotals, Overview, PodSize, Savings, Status
from foresail.model.units import GIB
from foresail.model.wording import counted
from foresail.report.document import Block, Cell, Figure, Note, Table

_COLUMNS = ("Declared", "Recommended", "Applied", "Saved", "Would save")
_SOURCES = {"user": "your own", "list": "the clouds' list prices", "assumed": "assumed rates"}


def figures(statuses: Sequence[Status]) -> list[Figure]:
    if not (total := NamespaceTotals.of("", statuses)).workloads:
        return []
    saved, possible = total.savings.saved, total.savings.possible
    return [
        Figure("Saved", _money(saved).text, "a month, by what was applied", "good" if saved > 0 else "plain"),
        Figure("Would save", _money(possible).text, "a month more, by what is advised"),
    ]


def tables(overview: Overview) -> list[Block]:
    """Tabulate each namespace and each workload, those with the most left to save first."""
    sized = [
        (status, status.requests, status.savings)
        for status in overview.statuses
        if status.requests and status.savings
    ]
    if not sized:
        return []
    namespaces: list[list[Cell | str]] = [
        [
            total.namespace or "(all)",
            *map(_summed, (total.declared, total.recommended, total.applied)),
            *_cells(total.savings),
        ]
        for total in sorted(overview.namespaces, key=lambda total: -total.savings.possible)
    ]
    workloads: list[list[Cell | str]] = [
        [
            status.workload,
            *(str(size or "-") for size in (requests.declared, requests.recommended, requests.applied)),
            *_cells(savings),
        ]
        for status, requests, savings in sorted(sized, key=lambda entry: -entry[2].possible)
    ]
    return [
        Table("Requests of all pods, and dollars a month", ("Namespace", *_COLUMNS), namespaces),
        Table("Requests of one pod, and dollars a month for all", ("Workload", *_COLUMNS), workloads),
        _prices(overview.statuses),
    ]


def detail(status: Status) -> list[Block]:
    if not status.requests:
        return []
    rows: list[list[Cell | str]] = [
        [name.capitalize(), str(size), _money(size.monthly_cost)]
        for name, size in status.requests.sizes.items()
    ]
    return [Table("One pod", ("", "Requests", "A month"), rows), _prices([status])]


def _prices(statuses: Sequence[Status]) -> Note:
    sources = [status.requests.price_source for status in statuses if status.requests]
    origins = [
        _SOURCES.get(source, source)
        + f" for {counted(sources.count(source), 'workload')}" * (len(sources) > 1)
        for source in sorted(set(sources))
    ]
    return Note(
        f"Requests are priced as a share of their nodes. Prices: {', '.join(origins)}. "
        "The bill falls only when a node goes."
    )


def _summed(size: PodSize) -> Cell:
    return Cell(f"{size.cpu:,.1f} cores, {size.memory / GIB:,.1f} GiB", size.monthly_cost)


def _cells(savings: Savings) -> list[Cell]:
    return [_money(savings.saved), _money(savings.possible)]


def _money(amount: float) -> Cell:
    return Cell(f"{'-' * (amount < 0)}${abs(amount):,.2f}", amount)
