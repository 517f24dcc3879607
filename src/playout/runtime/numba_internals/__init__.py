"""What the runtime takes from Numba and llvmlite beyond their documented interfaces.

Only this module and `compiler.numba_internals` import such names. `tests/runtime/test_numba_internals.py` checks the
private attributes that we use or override on them, so run it first when the bound on Numba's version is raised.
"""

from llvmlite.binding.newpassmanagers import NewPassManager
from numba import _dynfunc
from numba.core import cgutils, compiler, serialize
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import compile_result
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import OmittedArg
from numba.core.environment import Environment
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import _nrt_python, rtsys
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    _OverloadFunctionTemplate,
    infer_getattr,
)

__all__ = [
    "AbstractTemplate",
    "AttributeTemplate",
    "CPUDispatcher",
    "ConfigStack",
    "Environment",
    "JITCodeLibrary",
    "NewPassManager",
    "OmittedArg",
    "_OverloadFunctionTemplate",
    "_dynfunc",
    "_nrt_python",
    "cgutils",
    "compile_result",
    "compiler",
    "cpu_target",
    "global_compiler_lock",
    "infer_getattr",
    "rtsys",
    "serialize",
]
