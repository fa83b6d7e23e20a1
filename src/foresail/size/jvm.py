"""The memory that a JVM has been told it may take. It will, sooner or later, whatever it has used so far."""

import re

from foresail.model.cluster_pods import MEMORY, Container
from foresail.model.units import KIB, MIB, format_bytes
from foresail.size.policy import Estimate

OVERHEAD, LEAST_OVERHEAD = 0.25, 256 * MIB
"""For metaspace, compiled code, thread stacks and the collector."""
_SIZE = r"([0-9]{1,15})([kKmMgGtT]?)(?![\w.])"
_HEAP = re.compile(rf"-(?:Xmx|XX:MaxHeapSize=){_SIZE}")
_FIRST_HEAP = re.compile(rf"-(?:Xms|XX:InitialHeapSize=){_SIZE}")
_DIRECT = re.compile(rf"-XX:MaxDirectMemorySize={_SIZE}")
_METASPACE = re.compile(rf"-XX:MaxMetaspaceSize={_SIZE}")
_PERCENTAGE = re.compile(r"-XX:MaxRAMPercentage=([0-9]{1,3}(?:\.[0-9]{1,9})?)")


def jvm_floor(container: Container) -> Estimate | None:
    """Its declared heap plus overhead. Of several the largest counts, since a script may pick any."""
    options = " ".join((*container.command, *container.env.values()))
    if "-X" not in options:
        return None
    limit, heap, most = container.limits.get(MEMORY), _largest(_HEAP, options), float("inf")
    if not heap and limit and (shares := _PERCENTAGE.findall(options)):
        # This heap follows the limit: asking for more than the limit would raise both at every review.
        heap, most = limit * max(map(float, shares)) / 100, limit
    if not (heap := max(heap, _largest(_FIRST_HEAP, options))):
        return None
    overhead = max(OVERHEAD * heap, LEAST_OVERHEAD, _largest(_METASPACE, options)) + _largest(
        _DIRECT, options
    )
    floor = max(heap, min(heap + overhead, most))
    return Estimate(
        floor, f"the JVM may take {format_bytes(heap)} of heap and {format_bytes(floor - heap)} besides"
    )


def _largest(option: re.Pattern[str], options: str) -> float:
    sizes = (
        int(digits) * KIB ** " kmgt".index(unit.lower() or " ") for digits, unit in option.findall(options)
    )
    return float(max(sizes, default=0))
