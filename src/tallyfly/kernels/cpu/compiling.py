"""Spares Numba the work whose result is thrown away, which is a third of a kernel's time to compile.

Numba optimises every function that a kernel calls and makes machine code for it. It then links the function's text
into the kernel and does both again, and only that copy ever runs. This builds on classes of Numba's that are not
public: `tests/test_kernel_cache.py` shows when a release changes them.
"""

from typing import Any

from numba import _dynfunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# They search every function for inner functions, comprehensions and array expressions, which kernels do without.
_IDLE_PASSES = ("inline_closure_likes", "nopython_rewrites")


class _KernelCode(JITCodeLibrary):
    """Optimised as a whole, and not first a function at a time."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = str(self.codegen.target_data)


class _HelperCode(_KernelCode):
    """Left as text, for the kernels that link it in."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):
    code_class = _KernelCode

    def define_pipelines(self) -> list[Any]:
        pipelines = super().define_pipelines()
        for pipeline in pipelines:
            pipeline.passes = [(step, about) for step, about in pipeline.passes if step.name() not in _IDLE_PASSES]
        return pipelines

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.code_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class HelperCompiler(KernelCompiler):
    code_class = _HelperCode

    def compile_extra(self, function: Any) -> Any:
        self.state.flags.no_compile = True
        compiled = super().compile_extra(function)
        described = compiled.fndesc
        # Kernels look the text up by its entry point. As for any function that Python cannot call, that has no address.
        entry = _dynfunc.make_function(described.lookup_module(), function.__name__, "", 0, compiled.environment, ())
        compiled.target_context.insert_user_function(entry, described, [compiled.library])
        return compiled._replace(entry_point=entry)
