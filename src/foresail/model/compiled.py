"""How inner loops are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and let other threads run meanwhile.

    Arithmetic is strict IEEE, so NaN keeps meaning unknown and results repeat exactly.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
