"""A kernel as a pure function of arrays, whose derivatives and batched form are such functions too.

A library allocates the arrays that `results` describes, and calls the function to fill them. Where
nothing is run, an array is anything with a `shape` and a `dtype`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.autodiff.frameworks import pure_runs
from clcuda.api.autodiff.frameworks.pure_arrays import Spec, batch_size, is_array, spec_of
from clcuda.api.autodiff.frameworks.sequence_runs import Call, Captured
from clcuda.api.autodiff.sequences.derivatives import Question, Variable
from clcuda.api.memory.dtypes import dtype_of, kind_of
from clcuda.api.program.kernel import Kernel, require_kernel
from clcuda.lang.ir.types import Array, Complex, Pointer, Scalar
from clcuda.lang.passes.stored_results import item_types

Arguments = tuple[Sequence[Any], Mapping[str, Any]]


class PureFunction(NamedTuple):
    """Its inputs are arrays and plain values, and it changes none. It can be a dictionary's key."""

    call: Call
    question: Question
    is_batched: bool = False

    @property
    def name(self) -> str:
        return self.call.kernel.name

    def results(self, inputs: Sequence[Any]) -> list[Spec]:
        """The shape and dtype of each output."""
        batch = (batch_size(inputs),) if self.is_batched else ()
        made, found = dict(self.call.made), []
        for variable in self.question.wanted:
            if (spec := made.get(variable.storage)) is None:  # type: ignore[call-overload]
                shape, dtype = spec_of(
                    inputs[self.question.given.index(Variable(variable.storage))]
                )
                spec = Spec(shape[len(batch) :], dtype)
            found.append(Spec((*batch, *spec.shape), spec.dtype))
        return found

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any], stream: Any = None) -> None:
        """Fill `outputs`, on the current device. They are contiguous, and may hold anything."""
        pure_runs.run(self.call, self.question, self.is_batched, inputs, outputs, stream)

    def jvp(self, wrt: Iterable[int], of: Iterable[int]) -> PureFunction:
        """Takes the inputs, then tangents for the inputs `wrt`. Gives those of the outputs `of`."""
        given, wanted, _ = question = self.question
        moved = question.moved([given[n] for n in wrt], [wanted[n] for n in of])
        return self._replace(question=moved)

    def vjp(self, wrt: Iterable[int], of: Iterable[int]) -> PureFunction:
        """Takes the inputs, then cotangents for the outputs `of`. Gives gradients for `wrt`."""
        given, wanted, _ = question = self.question
        moved = question.moved([wanted[n] for n in of], [given[n] for n in wrt])
        return self._replace(question=moved)

    def transposed(self, wrt: Sequence[int], of: Iterable[int]) -> PureFunction:
        """`vjp`, of a function that is linear in the inputs `wrt`.

        If those are among the last tangents or cotangents, it takes none of these.
        """
        given, wanted, depth = self.question
        last = 1 << depth >> 1
        if not all(given[n].directions & last for n in wrt):
            return self.vjp(wrt, of)
        before = Question(tuple([x for x in given if not x.directions & last]), (), depth - 1)
        moved = [given[n]._replace(directions=given[n].directions ^ last) for n in wrt]
        return self._replace(question=before.moved([wanted[n] for n in of], moved))

    def batched(self) -> PureFunction:
        """Each array has a new first axis, of items. An input that they share has length 1 there.

        Every output has all the items, even the gradient of a shared input.
        """
        assert not self.is_batched, "join the two axes instead"
        return self._replace(is_batched=True)


class PureKernel:
    """`outputs` names the parameters that are allocated, and left out of calls.

    For each it has a function of a call's arguments, which gives an array to imitate, or a shape
    and a dtype. Such an array starts as zeros, unless `zero_outputs` is false. Each part of the
    launch may be a function of the arguments too.
    """

    def __init__(
        self,
        kernel: Kernel,
        *,
        grid_dim: Any = None,
        block_dim: Any = None,
        shared_bytes: Any = 0,
        outputs: Mapping[str, Callable[..., Any]] | None = None,
        zero_outputs: bool = True,
    ) -> None:
        require_kernel(kernel)
        self.kernel, self._launch = kernel, (grid_dim, block_dim, shared_bytes)
        self.outputs, self._zero_outputs = dict(outputs or {}), zero_outputs
        for name, describe in self.outputs.items():
            if not callable(describe):
                raise TypeError(f"outputs[{name!r}] must be a function of the call's arguments")

    def adapted(
        self, args: Sequence[Any], keywords: Mapping[str, Any], traced: Arguments | None = None
    ) -> tuple[Kernel, tuple[Any, ...]]:
        """The typed kernel and its arguments, where each output has a stand-in.

        `traced` are the same arguments, in which a library's symbols may stand for integers.
        """
        shown, named = traced or (args, keywords)
        made = {name: _Made(name, x(*shown, **named)) for name, x in self.outputs.items()}
        return self.kernel.adapted(*self._with(made, args, keywords))

    def bind(
        self, args: Sequence[Any], keywords: Mapping[str, Any], traced: Arguments | None = None
    ) -> tuple[PureFunction, list[Any]]:
        """The function for a call with such arguments, and its inputs.

        Its outputs are the arrays that the kernel writes, in order, then each item of its result.
        """
        launch = [x(*args, **keywords) if callable(x) else x for x in self._launch]
        kernel, own = self.adapted(args, keywords, traced)
        examples = [np.empty(0, spec_of(x).dtype) if _has_axes(x) else _scalar(x) for x in own]
        routine = kernel.routine_for(examples)
        entry, params = routine.program.entry, routine.program.entry.params
        specs = {at: Spec(x.shape, x.dtype) for at, x in enumerate(own) if isinstance(x, _Made)}
        written = []
        for at, var in enumerate(params):
            takes_array = isinstance(var.type, Pointer | Array)
            if takes_array and not is_array(own[at]):
                raise TypeError(f"argument {var.name} of {entry.name} must be an array")
            if takes_array and var in routine.written:
                written.append(at)
            elif at in specs:
                raise TypeError(f"{var.name} is no output, since {entry.name} does not write it")
        given = [at for at in range(len(own)) if at not in specs]
        for at, type_ in enumerate(item_types(entry.result), len(params)):
            if not isinstance(type_, Scalar | Complex):
                raise TypeError(f"{entry.name} returns a {type_}; store it in an array instead")
            specs[at] = Spec((), dtype_of(type_))
            written.append(at)
        if not written:
            raise TypeError(f"{entry.name} writes no argument and returns nothing")
        parts = [tuple(x) if isinstance(x, list) else x for x in launch]
        captured = Captured(routine, kernel._globals(routine.program))
        call = Call(
            kernel, captured, len(params), tuple(specs.items()), tuple(parts), self._zero_outputs
        )
        question = Question(
            tuple(map(Variable, given)), tuple([Variable(x, True) for x in written])
        )
        return PureFunction(call, question), [own[at] for at in given]

    def _with(
        self, made: Mapping[str, _Made], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """A call's arguments, with the outputs in their places."""
        if not made:
            return args, keywords
        kernel, listed, named = self.kernel, list(args), {**keywords, **made}
        for name in made.keys() & keywords.keys():
            raise TypeError(f"{name} is an output of {kernel.name}, so leave it out of the call")
        spellings = {name.replace("_", "-"): name for name in made}
        for at, parameter in enumerate(kernel.module._code.namespace.signature(kernel.name)):
            given = spellings.get(parameter.name.name.replace("_", "-"))
            if given and not parameter.kind and at <= len(listed):
                listed.insert(at, named.pop(given))
        return listed, named


class _Made:
    """Stands for an output among a call's arguments."""

    def __init__(self, name: str, like: Any) -> None:
        if not is_array(like):
            if not isinstance(like, tuple) or len(like) != 2 or isinstance(like[1], int):
                raise TypeError(
                    f"outputs[{name!r}] must give an array to imitate, or a pair of a shape and a "
                    f"dtype, not {like!r}"
                )
            like = Spec(tuple(like[0]) if isinstance(like[0], Iterable) else (like[0],), like[1])
        self.shape, self.dtype = spec_of(like)


def _has_axes(value: Any) -> bool:
    return is_array(value) and len(value.shape) > 0


def _scalar(value: Any) -> Any:
    return np.zeros((), spec_of(value).dtype)[()] if is_array(value) else value


def has_derivative(dtype: np.dtype[Any]) -> bool:
    return kind_of(dtype) in "fc"
