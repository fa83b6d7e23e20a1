"""What is asked of Prometheus.

`rate()` is never used: Prometheus and VictoriaMetrics compute it differently, and it blurs a pod's start.
"""

from dataclasses import dataclass

from foresail.model.units import HOUR, MINUTE
from foresail.sources.prometheus.fetch import Query
from foresail.sources.prometheus.owners import OWNER_METRICS
from foresail.sources.prometheus.promql import Scope, duration
from foresail.sources.prometheus.survey import CPU

MEMORY = "container_memory_working_set_bytes"
THROTTLED, PERIODS = "container_cpu_cfs_throttled_periods_total", "container_cpu_cfs_periods_total"
QUOTA, PERIOD = "container_spec_cpu_quota", "container_spec_cpu_period"
MEMORY_LIMIT, OOM_EVENTS = "container_spec_memory_limit_bytes", "container_oom_events_total"
REQUESTS, LIMITS = "kube_pod_container_resource_requests", "kube_pod_container_resource_limits"
RESTARTS = "kube_pod_container_status_restarts_total"
OOM_KILLED = "kube_pod_container_status_last_terminated_reason"
CREATED, READY_AT = "kube_pod_created", "kube_pod_status_ready_time"
READY = ("kube_deployment_status_replicas_ready", "kube_statefulset_status_replicas_ready")

SLOW, HOURLY, RARE = (1000 * seconds for seconds in (5 * MINUTE, HOUR, 6 * HOUR))


@dataclass(frozen=True)
class Queries:
    """Each is named, since most functions drop their metric's name. Steps are in milliseconds."""

    containers: Scope
    pods: Scope
    workloads: Scope
    step: int

    @property
    def slow(self) -> int:
        return max(SLOW, self.step)

    @property
    def peak_step(self) -> int:
        """Memory is sized by its peaks, which five steps at a time keep, for a fifth of the transfer."""
        return self.step * max(1, min(5, SLOW // self.step))

    @property
    def owners(self) -> Query:
        return _over("last", self.workloads.select(list(OWNER_METRICS)), RARE, 0.25)

    @property
    def memory(self) -> Query:
        return _over("max", self.containers.select(MEMORY), self.peak_step, 0.5)

    @property
    def cadvisor(self) -> dict[str, Query]:
        return {
            CPU: Query(self.containers.select(CPU)),
            "throttling": _over("last", self.containers.select((THROTTLED, PERIODS)), self.slow, 0.5),
            OOM_EVENTS: _over("max", self.containers.select(OOM_EVENTS), self.slow, 0.25, " > 0"),
        }

    @property
    def cadvisor_limits(self) -> dict[str, Query]:
        return {"limits": _over("last", self.containers.select((QUOTA, PERIOD, MEMORY_LIMIT)), HOURLY, 0.25)}

    @property
    def kube_state(self) -> dict[str, Query]:
        ready = [_over("min", self.workloads.select(metric), self.slow, 0.25) for metric in READY]
        return {
            "sizes": _over(
                "last", self.pods.select((REQUESTS, LIMITS), 'resource=~"cpu|memory"'), HOURLY, 0.25
            ),
            "times": _over("last", self.pods.select((CREATED, READY_AT)), RARE, 0.25),
            RESTARTS: _over("max", self.pods.select(RESTARTS), self.slow, 0.25, " > 0"),
            OOM_KILLED: _over(
                "max", self.pods.select(OOM_KILLED, 'reason="OOMKilled"'), self.slow, 0.25, " > 0"
            ),
            **dict(zip(READY, ready, strict=True)),
        }


def _over(function: str, selector: str, step: int, weight: float, condition: str = "") -> Query:
    """A millisecond short of the step, since servers differ on whether a range includes its left edge."""
    return Query(f"{function}_over_time({selector}[{duration(step - 1)}]){condition}", step, weight)
