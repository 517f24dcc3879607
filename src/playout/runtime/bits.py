"""Integer tricks for hashing and random numbers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from playout.runtime.jit import inlined

GOLDEN = -0x61C8864680B583EB  # 2^64 over the golden ratio, as a signed word.


@intrinsic
def multiply_high(typing: Any, a: Any, b: Any) -> Any:
    """The upper word of the unsigned 128-bit product."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), args[0].type)

    return types.int64(types.uint64, types.uint64), emit


@inlined
def mix(word: Any) -> np.uint64:
    """Scramble a word (the output function of SplitMix64; Steele, Lea and Flood 2014)."""
    x = np.uint64(word)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@inlined
def advance(word: Any, steps: Any) -> Any:
    """`word + steps * GOLDEN`, wrapping. Signed overflow would be undefined."""
    return np.int64(np.uint64(word) + np.uint64(steps) * np.uint64(GOLDEN))
