"""Marks functions to compile, and keeps their machine code."""

import functools
import hashlib
import sys
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

import llvmlite.binding
import numba
from numba import types
from numba.core.registry import CPUDispatcher
from numba.extending import overload

from eidola_par.cache import cache_root
from eidola_par.engine.linking import INLINED, WHOLE
from eidola_par.engine.state import State

Function = TypeVar("Function", bound=Callable[..., Any])

_COMPILED_ENGINE = (
    "board", "calendar", "dequeue", "enqueue", "jit", "linking", "machine", "ordering", "pools",
    "state",
)  # fmt: skip


class _WideningDispatcher(CPUDispatcher):
    """Passes every integer as int64, so that a function compiles once, not once a literal."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        integers = (types.Integer, types.IntEnumMember)
        wide = [types.int64 if isinstance(a, integers) else types.unliteral(a) for a in args]
        return super().get_call_template(tuple(wide), kws)


def _compile(function: Function, inline: bool) -> Function:
    dispatcher = numba.njit(function, **INLINED | {"forceinline": inline})
    if isinstance(dispatcher, CPUDispatcher):
        dispatcher.__class__ = _WideningDispatcher
    return dispatcher


def compiled(function: Function) -> Function:
    """Marks a function that only other compiled functions call."""
    return _compile(function, inline=False)


def inlined(function: Function) -> Function:
    """As `compiled`, for a short function on the hot path."""
    return _compile(function, inline=True)


def only_with(member: str) -> Callable[[Function], Function]:
    """As `compiled`, for a handler that returns nothing and is of use only if the state has a member.

    For other states it is not even compiled.
    """

    def decorate(function: Function) -> Function:
        inner = compiled(function)

        @overload(function, jit_options=INLINED, strict=False)
        def choose(s: Any, *rest: Any) -> Any:
            if member in s.members:
                return lambda s, *rest: inner(s, *rest)
            return lambda s, *rest: None

        return function

    return decorate


_dispatchers: list[Any] = []  # each owns its machine code
_loaded: dict[Hashable, Callable[..., Any]] = {}


def load(function: Function, state: State, say: Callable[[str], None]) -> Callable[..., Any]:
    """Machine code for `function(state)`. Of many processes, one compiles and the rest wait."""
    if numba.config.DISABLE_JIT:
        return function
    if (key := (function, state.members)) not in _loaded:
        folder = cache_root() / _fingerprint(function, state)
        ready = folder / "ready"
        if not ready.exists():
            from filelock import FileLock

            folder.mkdir(exist_ok=True)
            with FileLock(folder / "lock"):
                if not ready.exists():
                    say(f"Compiling the simulator, once; this takes about half a minute ({folder})")
                    _loaded[key] = _cached(function, state, folder)
                    ready.touch()
        if key not in _loaded:
            _loaded[key] = _cached(function, state, folder)
    return _loaded[key]


def _cached(function: Function, state: State, folder: Path) -> Callable[..., Any]:
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        dispatcher = numba.njit(function, cache=True, **WHOLE)
    finally:
        numba.config.CACHE_DIR = users_folder
    signature = (state.numba_type(),)
    # The public route first imports all of Numba's NumPy support and SciPy: a third of a second.
    found = dispatcher._cache._load_overload(signature, dispatcher.targetctx)
    if found:
        dispatcher.add_overload(found)
    entry = found.entry_point if found else dispatcher.compile(signature)
    _dispatchers.append(dispatcher)
    return entry


@functools.cache
def source_digest() -> str:
    """Changes with any file that shapes compiled code or the state that it works on."""
    digest, package = hashlib.sha256(), Path(__file__).parents[1]
    shared = ["topology/routes.py", "topology/protocols.py", "topology/graph.py"]
    shared += ["workload/isa.py", "results/ramps.py", "results/layout.py"]
    for pattern in [*(f"engine/{name}.py" for name in _COMPILED_ENGINE), "models/**/*.py", *shared]:
        for path in sorted(package.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def _fingerprint(function: Function, state: State) -> str:
    """Numba's own check misses edits to callees."""
    entry = Path(function.__code__.co_filename)
    cpu = llvmlite.binding.get_host_cpu_features().flatten()
    text = f"{source_digest()}{entry}{entry.stat().st_mtime}{sys.version}{numba.__version__}{cpu}"
    return hashlib.sha256(f"{text}{state.members}".encode()).hexdigest()[:16]
