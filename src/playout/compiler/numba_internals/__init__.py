"""What the compiler takes from Numba beyond its documented interface and `runtime.numba_internals`.

The two are apart because some of these are slow to import, and a kernel that is already compiled needs none of them.
"""

import functools
import importlib
from typing import Any

from numba.core import inline_closurecall, ir, lowering
from numba.core.analysis import compute_cfg_from_blocks, compute_use_defs
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.imputils import impl_ret_borrowed, lower_constant
from numba.core.interpreter import Interpreter
from numba.core.ir_utils import build_definitions
from numba.core.typeconv import Conversion
from numba.core.typed_passes import NativeLowering, NopythonTypeInference, type_inference_stage
from numba.core.typing.templates import infer_global
from numba.core.untyped_passes import InlineClosureLikes, TranslateByteCode
from numba.core.utils import OPERATORS_TO_BUILTINS
from numba.cpython.listobj import ListInstance, build_list
from numba.extending import _Intrinsic
from numba.np.arrayobj import get_array_memory_extents
from numba.np.numpy_support import as_dtype

__all__ = [
    "OPERATORS_TO_BUILTINS",
    "Conversion",
    "FunctionPass",
    "InlineClosureLikes",
    "Interpreter",
    "ListInstance",
    "NativeLowering",
    "NopythonTypeInference",
    "TranslateByteCode",
    "_Intrinsic",
    "as_dtype",
    "build_definitions",
    "build_list",
    "compute_cfg_from_blocks",
    "compute_use_defs",
    "get_array_memory_extents",
    "impl_ret_borrowed",
    "import_array_functions",
    "infer_global",
    "inline_closurecall",
    "ir",
    "lower_constant",
    "lowering",
    "register_pass",
    "type_inference_stage",
]


@functools.cache
def import_array_functions() -> None:
    """Numba's module would import SciPy's linear algebra just to see that it is there, which takes 0.1 s."""
    linalg: Any = importlib.import_module("numba.np.linalg")
    ensure = linalg.ensure_blas
    linalg.ensure_blas = lambda: None
    try:
        importlib.import_module("numba.np.arraymath")
    finally:
        linalg.ensure_blas = ensure
