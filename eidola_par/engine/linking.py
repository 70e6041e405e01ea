"""Makes Numba optimise the simulator once, as a whole.

By itself it optimises and assembles every function, and hands callers what is left after that.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Part(JITCodeLibrary):
    """Code that is only ever linked into other code."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Whole(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"  # so that calls may drop Numba's conventions
                function.name += ".own"  # or Numba would link others' code to the changed function
                if "eidola_par" in function.name and b"alwaysinline" not in b"".join(
                    function.attributes
                ):
                    function.add_function_attribute("noinline")
        passes, builder = self._codegen._module_pass_manager(loop_vectorize=False)
        passes.run(self._final_module, builder)


class PartCompiler(Compiler):
    library_class: type[JITCodeLibrary] = _Part

    def __init__(self, typing: Any, target: Any, _library: None, *rest: Any) -> None:
        library = self.library_class(target.codegen(), "eidola")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)


class WholeCompiler(PartCompiler):
    library_class = _Whole


# Without `_nrt`, code cannot allocate and pays no reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
WHOLE = _OPTIONS | {"pipeline_class": WholeCompiler}
INLINED = _OPTIONS | {
    "pipeline_class": PartCompiler,
    "forceinline": True,
    "no_cpython_wrapper": True,
}
