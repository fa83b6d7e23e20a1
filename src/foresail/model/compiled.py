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


def row_kernel(function: Function) -> Function:
    """A `kernel` that runs once a row, and so cannot allocate or return an array.

    It skips the counting of references to arrays, which would otherwise cost more than its arithmetic.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function))
