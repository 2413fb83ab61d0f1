"""Each expression has NumPy's value, shape and dtype. A group of them is one kernel."""

import re

import numpy as np
import pytest

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk
from tests.support.python_source import defined

RANDOM, COUNT = np.random.default_rng(5), 5
OPERANDS = {
    "v": RANDOM.normal(size=(COUNT, 3)),
    "w": RANDOM.normal(size=(COUNT, 3)).astype(np.float32),
    "odd": np.array([[np.nan, 1, 1, -np.inf, -0.0], [2, 0, np.nan, np.inf, 2]] * COUNT)[:COUNT],
    "A": RANDOM.normal(size=(COUNT, 3, 3)),
    "B": RANDOM.normal(size=(COUNT, 2, 3)).astype(np.float32),
    "n": RANDOM.integers(1, 9, (COUNT, 3), np.int32),
    "u": RANDOM.integers(100, 256, (COUNT, 3), np.uint8),
    "h": RANDOM.normal(size=(COUNT, 3)).astype(np.float16),
    **{name: np.linalg.qr(RANDOM.normal(size=(COUNT, 4, 4)))[0][:, 2].copy() for name in "pq"},
    "z": RANDOM.normal(size=(COUNT, 6)).astype(np.float32).view(np.complex64),
    "s": RANDOM.normal(size=COUNT),
    "k": np.arange(COUNT) - 3,
}
GROUPS = {
    "operators": """
        v - 0.5; 1 - w; w * 2; 2 / w; v + w; -A; +v; A * v; B + w; A - v[:, None]; v / s; v ** 2
        abs(w) ** 0.5; 2 ** v; v // 0.3; v % 0.7; n / 2; n // 2; -n % 4; n * 0.5; n + i; n ** 2
        n << 2; n & 3; ~n; n + u; u + u; u * 3; ~u; u >> 1; h * h; h + w; v > 0; A <= v; n == 3
        ~(v > 0); (v > 0) & (w > 0); (v > 0) * w; v + (1, 2, 3); v * SCALES; v + GRAVITY
        v if s > 0 else -v; np.sin(w); np.exp(A); np.sqrt(n); np.floor(v); np.hypot(v, 2)""",
    "indices": """
        v[0]; v[-1]; v[k]; A[1]; A[k]; A[k, 1 - i % 2]; A[k][2]; A[:, k]; A[::-1, 1:]; odd[1::2]
        A[..., 0]; v[None]; A.T[k]; (A @ A)[k, k]; v[n % 3]; A[n % 3]; vs[i, 1]; As[i, k, 1:]
        ss[n % 5]; vs[n % 5]; As[i][0][1]; A[tuple(n[:2] % 3)]; A[*(n[:2] % 3)]; GRAVITY[k]
        np.int64(len(odd) + B.shape[1] + B.size + B.ndim); B.T; B.reshape(3, -1); B.ravel()
        v[[2, 0]]; ss[[0, 2]]; A[[1, 0]]; v.shape[0] * s; np.zeros(B.shape)
        sum(v); min(v); max(w); any(v > 0); all(n); sum(x * x for x in v)
        B.T.flatten(); np.flip(A, 1); np.flip(B); np.roll(v, 1); np.roll(B, -1, axis=1)""",
    "construction": """
        np.array([s, 1, 2]); np.array([i, 2]); np.array([[1, 0], [0, s]]); np.array([v, w])
        np.array([0.1, 2], np.float32); np.array([j * s for j in range(4)]); np.zeros(3)
        np.ones((2, 2), dtype=np.int32); np.full(2, 0.1); np.full((2, 3), w); np.zeros_like(B)
        np.full_like(n, 2.5); np.eye(3); np.eye(2, 3, k=1, dtype=w.dtype); np.identity(2)
        np.arange(1, 7, 2); np.diag(v); np.diag(w, -1); np.diag(A); A.diagonal(1); np.triu(A, 1)
        np.tril(B); v.astype(np.float32); (v * 9).astype(int); n.astype(bool); v.copy()
        np.concatenate((v, w)); np.concatenate([A, B]); np.stack([v, v], axis=1); np.append(v, 1)
        np.hstack((A, A)); np.vstack((B, w)); np.column_stack((A, v)); Vec(1, s, 2); Mat(A.T)
        cu.float3(2); cu.Matrix[cu.int32, 2, 3](n, n); cu.Vector[cu.float32, 3]([1, 2, s])""",
    "ufuncs": """
        np.minimum(odd, 1); np.maximum(w, v); np.minimum(s, 0); np.fmax(odd, 0); np.maximum(u, 200)
        np.clip(w, -0.5, 0.5); np.clip(s, None, 0.1); odd.clip(0, 1); np.clip(v, w, 2)
        np.where(v > 0, w, 0); np.where(A > 0, 1, 0.5); np.where(s > 0, v, w); np.where(k, 1, 2)
        np.sign(odd); np.sign(k); np.square(w); np.reciprocal(v); np.round(v * 9); np.round(v, 2)
        np.rint(s); np.trunc(v); np.degrees(w); np.deg2rad(s); np.signbit(odd[3:]); np.isnan(odd)
        np.heaviside(odd, 0.5); np.logaddexp(v, s); np.isclose(odd, 1); np.nan_to_num(odd)
        np.logical_and(v > 0, n); np.logical_not(n - 1); np.arctan2(v, s); np.power(abs(v), s)
        np.add(v, 1); np.mod(n, 2); np.fmod(v, 0.3); np.abs(n - 4); np.less(s, v)""",
    "reductions": """
        v.sum(); n.sum(); u.sum(); (v > 0).sum(); A.sum(0); np.sum(B, axis=-1, keepdims=True)
        w.prod(); n.mean(); B.mean(axis=0); A.std(); v.var(ddof=1); odd.max(); A.min(axis=1)
        (v > 0).any(); np.all(A > -1, axis=0); odd.argmax(); odd.argmin(); A.argmax(1); u.max()
        np.count_nonzero(v > 0); np.cumsum(B); A.cumprod(axis=0); np.sort(odd); np.sort(A, axis=0)
        np.argsort(v); np.trace(A); np.allclose(v, v + 1e-12); np.array_equal(n, n)""",
    "products": """
        A @ A; A @ v; v @ A; v @ w; B @ A; B @ B.T; n @ n; u @ u; A @ np.diag(v); np.dot(A, n)
        v.dot(2); np.inner(A, B); np.vdot(A, A); np.outer(v, n); np.cross(v, w)
        np.cross(v, [0, 0, 1])""",
    "complex": """
        z * 2j; z + v; w * 1j; -z / z[0]; abs(z); z.real; z.imag; z.conj(); np.angle(z); z == z[1]
        A @ z; np.outer(z, z.conj()).T @ w; np.vdot(z, z * 1j); z.sum(); np.exp(z)
        np.linalg.norm(z); np.where(v > 0, z, 0); np.array([[1, 1j], [s, z[k]]]); np.cross(z, w)
        np.eye(2, dtype=z.dtype); np.zeros_like(z); v.astype(np.complex64)""",
    "linalg": """
        np.linalg.det(A); np.linalg.det(B[:, :2]); np.linalg.det(np.diag(np.append(v, 2)) + 0.1)
        np.linalg.inv(A); np.linalg.solve(A, v); np.linalg.solve(A[::-1], B.T); np.linalg.norm(w)
        np.linalg.cholesky(A @ A.T + np.eye(3)); np.linalg.norm(n, 1); np.linalg.norm(v, np.inf)
        np.linalg.norm(v, 3); np.linalg.norm(A, axis=0); np.linalg.norm(A, 1); np.linalg.norm(A)
        np.linalg.norm(B, -np.inf); np.linalg.norm(B, 2); np.linalg.matrix_power(A, 5)
        np.linalg.qr(A, mode="r"); np.linalg.eigvalsh(A, "U")""",
    "geometry": """
        cu.normalize(w); cu.normalize(v * 0); cu.lerp(w, 2, 0.3); cu.lerp(A, v, s)
        cu.smoothstep(-1, 1, w); cu.smoothstep(0, 2, s); cu.quat_from_axis_angle(v, s)
        cu.quat_multiply(p, q); cu.quat_inverse(2 * q); cu.quat_rotate(q, v); cu.quat_to_matrix(q)
        cu.quat_from_matrix(cu.quat_to_matrix(q)); cu.quat_slerp(p, q, 0.3); cu.quat_slerp(q, q, s)
        cu.rigid_inverse(cu.rigid_transform(q, v)); cu.transform_point(cu.rigid_transform(q, v), w)
        cu.transform_vector(cu.rigid_transform(q, v), [1, 0, 2])""",
}


def annotation(array):
    kind = {1: "{}", 2: "cu.Vector[{}, {}]", 3: "cu.Matrix[{}, {}, {}]"}[array.ndim]
    return f"cu.Array[{kind.format(f'np.{array.dtype}', *array.shape[1:])}, 1]"


def check(folder, group):
    expressions, dtype = GROUPS[group], "complex128" if group == "complex" else "float64"
    operands = {x: OPERANDS[x] for x in OPERANDS if re.search(rf"\b{x}s?\b", expressions)}
    cases = [case.strip() for line in expressions.splitlines() for case in line.split(";") if line]
    lines = [f"{name} = {name}s[i]" for name in operands]
    for n, case in enumerate(cases):
        lines += [f"r{n} = {case}", f"flat{n} = np.array(r{n}, np.{dtype}).flatten()"]
        lines += [f"for j in range(len(flat{n})): out[i, {n}, j] = flat{n}[j]"]
    parameters = ", ".join(f"{name}s: {annotation(array)}" for name, array in operands.items())
    names = defined(
        folder,
        "SCALES, GRAVITY = (1, 0.5, 2), np.array([0, -9.8, 0])\n"
        f"@cu.defkernel\ndef kernel({parameters}, out: cu.Array[np.{dtype}, 3]):\n"
        "    for i in cu.prange(len(out)):\n" + "".join(f"        {line}\n" for line in lines),
    )
    out = np.zeros((COUNT, len(cases), 36), dtype)
    names["kernel"](*operands.values(), out)
    lets = [node for node in walk(names["kernel"].program().entry) if isinstance(node, ir.Let)]
    types = {let.var.name: let.var.type for let in lets}
    for i in range(COUNT):
        scope = names | {"i": i} | {name: array[i] for name, array in operands.items()}
        scope |= {f"{name}s": array for name, array in operands.items()}
        for n, case in enumerate(cases):
            with np.errstate(all="ignore"):
                wanted, type_ = np.asarray(eval(case, scope)), types[f"r{n}"]
            found = getattr(type_, "element", type_).dtype, getattr(type_, "shape", ())
            assert found == (wanted.dtype.name, wanted.shape), case
            tolerance = 200 * np.finfo(wanted.dtype).eps if wanted.dtype.kind in "fc" else 0
            np.testing.assert_allclose(
                out[i, n, : wanted.size], wanted.ravel(), tolerance, tolerance, err_msg=case
            )


@pytest.mark.parametrize("group", GROUPS)
def test_expressions_mean_what_they_do_in_numpy(group, tmp_path):
    check(tmp_path, group)


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS)
def test_they_mean_the_same_on_every_device(group, device, tmp_path):
    check(tmp_path, group)
