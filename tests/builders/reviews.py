"""Generated histories in which a size changes."""

import numpy as np
from builders.histories import daily_load, history
from builders.sizing import ROWS_A_DAY, STEP, container, workload

from foresail.model.units import GIB, MIB

DAYS = 14
ROWS = DAYS * ROWS_A_DAY


def weeks(first, second):
    """One value for the first week, and another for the second."""
    return np.where(np.arange(ROWS) < ROWS // 2, first, second).astype(float)


def kills_on(*days):
    kills = np.zeros(ROWS)
    kills[[round(day * ROWS_A_DAY) for day in days]] = 1
    return kills


def demand(peak, seed=0):
    return daily_load(DAYS, step=STEP, peak=peak, seed=seed)


def recorded(name="web", **columns):
    """Three pods at their sizes, with these columns changed."""
    usual = {"cpu": demand(0.2), "memory": 300 * MIB, "replicas": 3, "oom_kills": 0, "throttled": 0}
    sizes = {"cpu_request": 1, "cpu_limit": 2, "memory_request": GIB, "memory_limit": GIB}
    return history(name, step=STEP, **(usual | sizes | columns))


def under_hpa(load, requests, targets, **columns):
    """What an HPA with a minimum of two makes of this load."""
    replicas = np.maximum(2, np.ceil(load / (requests * targets)))
    return recorded(cpu=load / replicas, replicas=replicas, cpu_request=requests, **columns)


def deployed(cpu="1", memory="1Gi", cpu_limit="2", memory_limit="1Gi", replicas=3, name="web"):
    limits = {"cpu": cpu_limit, "memory": memory_limit}
    return workload(container("app", {"cpu": cpu, "memory": memory}, limits), replicas=replicas, name=name)
