"""Moving a Generator to another stream inside a kernel, which is far cheaper than passing in a new one."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from fastmc_kernels.compiler.jit import Generator, inlined
from fastmc_kernels.compiler.lanes import primitive

States = NDArray[np.uint64]  # for each stream, the four words of a new SFC64
NO_STATES = np.zeros((0, 4), np.uint64)


def _write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    bits, place, word = arguments
    address = context.make_helper(builder, signature.args[0], bits).state
    builder.store(word, builder.gep(builder.inttoptr(address, word.type.as_pointer()), [place]))
    return context.get_dummy_value()


_set_word = primitive(types.none, _write)  # _set_word(bit generator, place, word), in its state


@inlined
def restart(rng: Generator, state: States) -> None:
    """Only for an SFC64. After its four words, NumPy keeps the unused half of a draw, which is dropped."""
    for place in range(4):
        _set_word(rng.bit_generator, place, state[place])
    _set_word(rng.bit_generator, 4, 0)
