"""A kernel as an operator of PyTorch, against the same function in PyTorch's own operations."""

import io
import math
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import clcuda.api as cu

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow
close = torch.testing.assert_close
SCALE = 1.0


@cu.defkernel
def gate(x, w, y, power: cu.Const = 1):
    for i, j in cu.prange(x.shape):
        y[i, j] = SCALE * math.sin(x[i, j]) * w[j] ** (power + 1)


@cu.defkernel
def energy(x: cu.Array[cu.real, 2], stiffness: cu.real) -> cu.real:
    return sum(stiffness * x[i, j] ** 3 for i in cu.prange(len(x)) for j in range(x.shape[1]))


@cu.defkernel
def repeat(x: cu.Array[cu.float32, 1], times: int, y: cu.Array[cu.float32, 1]):
    i = cu.grid(1)
    if i < len(y):
        y[i] = x[i // times]


Gate = cu.torch_function(gate, outputs={"y": lambda x, *_, **__: x})
Energy = cu.torch_function(energy)
Repeat = cu.torch_function(
    repeat,
    outputs={"y": lambda x, times: (x.shape[0] * times, x.dtype)},
    grid_dim=lambda x, times: (x.shape[0] * times + 3) // 4,
    block_dim=4,
)


def ours(x, w):
    return Energy.apply(Gate.apply(x, w, power=2), 0.5)


def theirs(x, w):
    return 0.5 * ((x.sin() * w**3) ** 3).sum()


def samples(*shapes, dtype=torch.float64):
    random = torch.Generator().manual_seed(0)
    return [torch.randn(*x, dtype=dtype, generator=random, requires_grad=True) for x in shapes]


def with_gradients(function, *args):
    return (value := function(*args)), torch.autograd.grad(value.sum(), args)


def test_first_and_second_derivatives():
    args = samples((3, 4), (4,))
    close(with_gradients(ours, *args), with_gradients(theirs, *args))
    hessian = torch.autograd.functional.hessian
    close(hessian(ours, tuple(args)), hessian(theirs, tuple(args)))
    assert torch.autograd.gradgradcheck(Gate.apply, args, check_fwd_over_rev=True)


F = torch.func
TRANSFORMS = {
    "grad": lambda f: F.grad(f, (0, 1)),
    "jacrev of jacrev": lambda f: F.jacrev(F.jacrev(f, 1)),
    "hessian": lambda f: F.hessian(f, 1),
    "jacfwd of jacfwd": lambda f: F.jacfwd(F.jacfwd(f, 1), 1),
    "jacrev of jacfwd": lambda f: F.jacrev(F.jacfwd(f, 1), 1),
    "vmap of grad": lambda f: lambda x, w: F.vmap(F.grad(f, (0, 1)), (0, None))(x[:, None], w),
    "grad of vmap": lambda f: F.grad(lambda x, w: F.vmap(f, (1, None))(x[None], w).prod(), (0, 1)),
    "vmap of vmap": lambda f: lambda x, w: F.vmap(F.vmap(f, (0, None)), (None, 0))(x[:, None], x),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_torch_func(name):
    args = [x.detach() for x in samples((3, 4), (4,))]
    close(TRANSFORMS[name](ours)(*args), TRANSFORMS[name](theirs)(*args))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compile_with_sizes_that_vary(backend):
    from torch._dynamo.testing import CompileCounterWithBackend

    graphs = CompileCounterWithBackend(backend)
    compiled = torch.compile(lambda x, w: ours(x, w), backend=graphs, fullgraph=True, dynamic=True)
    for rows in (3, 5, 9):
        args = samples((rows, 4), (4,))
        close(with_gradients(compiled, *args), with_gradients(theirs, *args))
    assert graphs.frame_count == 1


def test_compile_a_grid_and_an_output_that_depend_on_a_size():
    apply = Repeat.apply
    compiled = torch.compile(
        lambda x: apply(x, x.shape[0]), backend="aot_eager", fullgraph=True, dynamic=True
    )
    for size in (3, 5):
        (x,) = samples((size,), dtype=torch.float32)
        expected = with_gradients(lambda x: x.repeat_interleave(len(x)), x)
        close(with_gradients(compiled, x), expected)


class Model(torch.nn.Module):
    def forward(self, x, w):
        return ours(x, w)


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    rows = {"x": {0: torch.export.Dim("rows")}, "w": None}
    program = torch.export.export(
        Model(), tuple(samples((3, 4), (4,))), dynamic_shapes=rows, strict=strict
    )
    torch.export.save(program, saved := io.BytesIO())
    loaded, args = torch.export.load(io.BytesIO(saved.getvalue())).module(), samples((7, 4), (4,))
    close(with_gradients(loaded, *args), with_gradients(theirs, *args))


def test_an_exported_program_runs_in_another_process(tmp_path):
    program = torch.export.export(Model(), tuple(samples((3, 4), (4,))))
    torch.export.save(program, tmp_path / "model.pt2")
    script = f"""
from {__name__} import *
args = samples((3, 4), (4,))
close(torch.export.load({str(tmp_path / "model.pt2")!r}).module()(*args), theirs(*args))"""
    subprocess.run([sys.executable, "-c", f"import sys; sys.path = {sys.path}{script}"], check=True)


def test_opcheck():
    x, w = samples((3, 4), (4,))
    for function, args in [(Gate, (x, w)), (Energy, (x.detach().T.requires_grad_(), 2.0))]:
        report = torch.library.opcheck(function.operator, function.operator_arguments(*args))
        assert set(report.values()) == {"SUCCESS"}


def test_autocast():
    x, w = samples((3, 4), (4,), dtype=torch.float32)
    lowered = cu.torch_function(gate, outputs={"y": lambda x, w: x}, cast_inputs="autocast")
    with torch.autocast("cpu", torch.bfloat16):
        narrow = x @ torch.eye(4)
        declared, gated = Energy.apply(narrow, 2.0), lowered.apply(x, w)
        assert Gate.apply(x, w).dtype == torch.float32
    close(declared, 2 * (narrow.float() ** 3).sum())
    assert gated.dtype == torch.bfloat16
    expected = torch.autograd.grad((x.sin() * w**2).sum(), (x, w))
    close(torch.autograd.grad(gated.sum(), (x, w)), expected, rtol=0.03, atol=0.03)


@cu.defkernel
def quantise(x: cu.Array[cu.float64, 1], step: float, y: cu.Array[cu.float64, 1]):
    for i in cu.prange(len(x)):
        y[i] = math.floor(x[i] / step) * step


@cu.defkernel
def straight_through(y, d_y, d_x):
    for i in cu.prange(len(y)):
        d_x[i] = d_y[i] * y[i]


def test_a_backward_kernel_is_used_everywhere():
    options = {"outputs": {"y": lambda x, step: x}, "backward": straight_through}
    apply = cu.torch_function(quantise, **options).apply
    (x,) = samples((5,))
    y = (2 * x.detach()).floor() / 2

    def total(x):
        return 3 * apply(x, 0.5).sum()

    for function in (total, torch.compile(total, backend="aot_eager", fullgraph=True)):
        close(with_gradients(function, x), (3 * y.sum(), (3 * y,)))
    close(F.vmap(F.grad(total))(x[None]), 3 * y[None])
    close(F.grad(lambda x: F.vmap(total)(x).sum())(x.expand(2, 5)), 3 * y.expand(2, 5))
    with pytest.raises(RuntimeError, match="takes no d_step"):
        apply(x, torch.tensor(0.5, requires_grad=True)).sum().backward()
    with pytest.raises(RuntimeError, match="no forward mode"):
        F.jacfwd(total)(x)
    with pytest.raises(TypeError, match="gate takes w, which is neither"):
        cu.torch_function(quantise, backward=gate)


def test_a_captured_value_is_followed(monkeypatch):
    x, w = samples((3, 4), (4,))
    before = Gate.apply(x, w)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    close(with_gradients(Gate.apply, x, w), with_gradients(lambda x, w: 2 * x.sin() * w**2, x, w))
    close(Gate.apply(x, w), 2 * before)


def test_a_written_argument_may_be_reused_and_another_may_not():
    whole = cu.torch_function(gate)
    x, w = samples((3, 4), (4,))
    buffer, weights = torch.ones_like(x), w.detach().numpy().copy()
    y = whole.apply(x, weights, buffer)
    buffer.zero_(), weights.fill(0)
    close(torch.autograd.grad(y.sum(), x, retain_graph=True)[0], x.cos() * w**2)
    with torch.no_grad():
        x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    assert np.all(weights == 0)


def test_the_manual(tmp_path):
    page = (Path(__file__).parents[4] / "docs" / "pytorch.md").read_text()
    (script := tmp_path / "page.py").write_text(
        "\n".join(re.findall(r"(?s)no-run\n(.*?)```", page))
    )
    assert runpy.run_path(str(script))["Round"].apply(torch.tensor([0.6])).tolist() == [1]


def test_a_gradient_uses_the_values_that_its_call_captured(monkeypatch):
    def as_exported(x, w):
        return Gate.operator(*Gate.operator_arguments(x, w))[0]

    def loss(w, apply=Gate.apply):
        terms = []
        for scale in 2.0, 3.0:
            monkeypatch.setitem(globals(), "SCALE", scale)
            terms.append(apply(x, w).sum())
        return sum(terms)

    x, w = torch.randn(3, 4), torch.randn(4, requires_grad=True)
    expected = 10 * w * x.sin().sum(0)
    close(torch.autograd.grad(loss(w), w)[0], expected)
    close(torch.autograd.grad(loss(w, as_exported), w)[0], expected)
    close(torch.func.grad(loss)(w), expected)


def test_a_gradient_uses_the_globals_and_structs_that_its_call_read():
    module = cu.module("""(defglobal rate 2.0) (defstruct line (slope float) (shift float))
      (defkernel decay (void ((x (array float 1)) (p line)))
        (pfor ((i (length x))) (set (aref x i) (* rate (line-slope p) (aref x i)))))""")
    decay, lines = cu.torch_function(module.decay).apply, np.ones(1, module.dtype("line"))

    def loss(x):
        terms = []
        for rate in 2.0, 3.0:
            module.globals["rate"], lines["slope"] = rate, 10 * rate
            terms.append(decay(x, lines[0]).sum())
        return sum(terms)

    x = torch.ones(3, requires_grad=True)
    assert torch.autograd.grad(loss(x), x)[0].tolist() == [130] * 3
    assert torch.vmap(torch.func.grad(loss))(x[None]).tolist() == [[130] * 3]


def test_a_compiled_backward_pass_is_refused_after_a_captured_value_changed(monkeypatch):
    compiled = torch.compile(lambda x, w: Gate.apply(x, w), backend="aot_eager", fullgraph=True)
    x, w = samples((3, 4), (4,))
    y = compiled(x, w)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    with pytest.raises(RuntimeError, match="changed since a forward pass"):
        y.sum().backward()
    close(with_gradients(compiled, x, w), with_gradients(lambda x, w: 2 * x.sin() * w**2, x, w))
