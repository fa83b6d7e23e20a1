"""Sizing policies by name."""

from foresail.size.auto import Auto
from foresail.size.krr import Krr
from foresail.size.percentile import Percentile
from foresail.size.policy import Policy
from foresail.size.sigma import Sigma
from foresail.size.vpa import Vpa

POLICIES: dict[str, type[Policy]] = {
    "auto": Auto,
    "sigma": Sigma,
    "percentile": Percentile,
    "vpa": Vpa,
    "krr": Krr,
}
