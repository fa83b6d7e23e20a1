"""Vector bin packing with counts: whole numbers in, a placement and its lower bound out."""

from foresail.place.packing.problem import Packing, Problem
from foresail.place.packing.solve import quick, solve

__all__ = ["Packing", "Problem", "quick", "solve"]
