"""The Python API. Each function does what the command of its name does, and returns its result as values."""

from foresail.decide import Decider
from foresail.jobs.export import Export, export
from foresail.jobs.forecast import Forecast, forecast
from foresail.jobs.forecast_training import train_tcn
from foresail.jobs.pack import pack
from foresail.jobs.pack_result import PackResult
from foresail.jobs.pack_usage import UsagePlan, pack_usage
from foresail.jobs.parallel import on_dask
from foresail.jobs.plan import ClusterPlan, plan
from foresail.jobs.replay import Replay, replay
from foresail.jobs.rightsize import Rightsizing, rightsize
from foresail.model.compiled import row_kernel
from foresail.model.errors import InputError
from foresail.model.history import History
from foresail.model.orders import Order, ServerType
from foresail.scale.policy import Policy, Step
from foresail.settings import Settings
from foresail.sources.cluster.files import read_cluster
from foresail.sources.files import HistoryFile
from foresail.sources.prometheus.access import Access
from foresail.sources.prometheus.source import Prometheus
from foresail.sources.selection import Selection
from foresail.sources.settings import read_settings

__all__ = [
    "Access",
    "ClusterPlan",
    "Decider",
    "Export",
    "Forecast",
    "History",
    "HistoryFile",
    "InputError",
    "Order",
    "PackResult",
    "Policy",
    "Prometheus",
    "Replay",
    "Rightsizing",
    "Selection",
    "ServerType",
    "Settings",
    "Step",
    "UsagePlan",
    "export",
    "forecast",
    "on_dask",
    "pack",
    "pack_usage",
    "plan",
    "read_cluster",
    "read_settings",
    "replay",
    "rightsize",
    "row_kernel",
    "train_tcn",
]
