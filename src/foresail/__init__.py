"""foresail: the fewest containers, at the smallest size, on the fewest servers that keep the SLO.

The Python API is `foresail.api`.
"""
