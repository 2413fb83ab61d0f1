"""Kernels from Python functions, and structs from Python classes.

Each function gets a module of its own, linked to what it names. So, as in Python, running a `def`
again leaves the kernel that it made before as it was.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from types import FrameType, FunctionType
from typing import Any

from clcuda.api.devices.geometry import block_shape
from clcuda.api.program import structs
from clcuda.api.program.captures import Captures, Lowering
from clcuda.api.program.definitions import Lowered
from clcuda.api.program.kernel import Kernel
from clcuda.api.program.library import library_of
from clcuda.api.program.linking import Link
from clcuda.api.program.modules import Module, default_module
from clcuda.api.program.name_resolution import NameResolver, struct_form
from clcuda.api.program.random_numbers import Random
from clcuda.api.program.type_annotations import Array, Pointer, element_type, is_open
from clcuda.lang.frontend.python.resolution import call, lisp_name
from clcuda.lang.frontend.python.source import FunctionSource
from clcuda.lang.frontend.python.statements import lower
from clcuda.lang.frontend.syntax.forms import Form
from clcuda.lang.ir.types import Scalar, Struct, is_built_in_type
from clcuda.lang.limits import deep_recursion
from clcuda.lang.source import NOWHERE


def kernel_from(
    function: object,
    caller: FrameType,
    *,
    fast_math: bool = False,
    cuda_options: Sequence[str] = (),
    derivative: Kernel | None = None,
    **options: Any,
) -> Kernel:
    if not isinstance(function, FunctionType):
        kind = type(function).__name__
        raise TypeError(f"defkernel takes source text or a function made by def, not a {kind}")
    resolver = NameResolver(function, caller.f_locals, library_of(Module._new))
    declarations = _declarations(options)
    if derivative is not None and not isinstance(derivative, Kernel):
        raise TypeError(f"derivative takes a kernel, not {derivative!r}")
    source = FunctionSource(function)

    def lowering() -> Lowering:
        declared = list(declarations)
        if derivative is not None:
            declared.append(call(NOWHERE, "derivative", resolver.link_to(derivative).name))
        try:
            with deep_recursion():
                form = lower(source, resolver, declared)
        finally:
            links, reads = resolver.take()
        lowered = Lowered.of(*resolver.struct_forms(), form)
        return Lowering([*links, lowered], reads)

    module = Module(fast_math=fast_math, cuda_options=cuda_options)
    Captures(module, lowering, source, caller)
    _publish(function, module, resolver)
    kernel = module[resolver.name]
    kernel.__doc__ = function.__doc__
    vars(kernel).update(__name__=function.__name__, __wrapped__=function)
    return kernel


def _publish(function: FunctionType, module: Module, resolver: NameResolver) -> None:
    """Lets the Lisp of the same Python module call the kernel, unless that would hide something."""
    name, namespace = resolver.name, resolver.home._code.namespace
    is_nested = function.__qualname__ != function.__name__
    if is_nested and function.__name__ in function.__globals__:
        return
    if name not in namespace.globals() and name not in namespace.structs():
        resolver.home._add(Link(name, module, name))


def _declarations(options: Mapping[str, Any]) -> list[Form]:
    forms: list[Form] = []
    for name, value in options.items():
        items = list(value) if isinstance(value, list | tuple) else [value]
        if name == "device" and value not in (None, "cpu"):
            raise ValueError(f'a kernel can be pinned only with device="cpu", not {value!r}')
        if name == "block_dim" and value is not None:
            items = list(block_shape(value))
        elif name in ("parallelize", "unchecked", "tf32"):
            items = []
        elif name in ("restrict", "allow_races") and not all(isinstance(x, str) for x in items):
            raise TypeError(f"{name} takes the names of arrays, not {value!r}")
        elif name not in ("device", "block_dim", "launch_bounds", "restrict", "allow_races"):
            raise TypeError(f"defkernel has no option {name}")
        if value:
            forms.append(call(NOWHERE, lisp_name(name), *items))
    return forms


def struct_from(definition: type, caller: FrameType) -> Any:
    """The struct whose fields are the annotations of a class."""
    scopes = {"globals": caller.f_globals, "locals": dict(caller.f_locals)}
    fields = inspect.get_annotations(definition, eval_str=True, **scopes)
    found = structs.declaration(definition, lisp_name(definition.__name__.lower()), fields)
    stored = {
        name: element_type(type_)
        for name, type_ in fields.items()
        if not (is_open(type_) or isinstance(type_, Array | Pointer) or type_ is Random)
    }
    if len(stored) < len(fields):
        return structs.object_class(definition, found)
    struct = Struct(found.name, tuple(stored.items()))
    pending: list[Scalar | Struct] = [struct]
    for type_ in pending:
        pending += [member for _, member in type_.fields] if isinstance(type_, Struct) else []
    own = [x for x in dict.fromkeys(pending) if isinstance(x, Struct) and not is_built_in_type(x)]
    module = default_module(caller.f_globals)
    module._add(Lowered.of(*map(struct_form, own)))
    return structs.stored_struct(definition, found, module._code.namespace.struct(struct.name))
