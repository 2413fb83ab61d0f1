"""The stand-in's tensor cores, checked against the work of others: CuTe's layouts and Triton."""

import ml_dtypes
import numpy as np
import pytest

import clcuda.api as cu

_MMA = (
    'asm("mma.sync.aligned.{}.row.col.f32.{}.f32 '
    '{{%0,%1,%2,%3}}, {{%4,%5,%6,%7}}, {{%8,%9}}, {{%10,%11,%12,%13}};" : '
    '"=f"(c[0]), "=f"(c[1]), "=f"(c[2]), "=f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), '
    '"r"(b[0]), "r"(b[1]), "f"(c[0]), "f"(c[1]), "f"(c[2]), "f"(c[3]));'
)
_LDMATRIX = (
    'asm volatile("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{%0,%1,%2,%3}}, [%4];" : '
    '"=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(row) : "memory");'
)
SOURCE = f"""
extern "C" __global__ void run(unsigned *a, unsigned *b, float *c, int mode) {{
    __shared__ __align__(16) unsigned rows[32][4];
    a += 4 * threadIdx.x, b += 2 * threadIdx.x, c += 4 * threadIdx.x;
    unsigned row = __cvta_generic_to_shared(rows[threadIdx.x]), read = mode == 5 ? 8 : 16;
    if (mode == 0)
        {_MMA.format("m16n8k16", "f16.f16")}
    if (mode == 1)
        {_MMA.format("m16n8k16", "bf16.bf16")}
    if (mode == 2)
        {_MMA.format("m16n8k8", "tf32.tf32")}
    if (mode < 3 || (mode == 7 && threadIdx.x == 9)) return;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(row), "l"(a), "r"(read));
    asm volatile("cp.async.commit_group;");
    if (mode != 6)
        asm volatile("cp.async.wait_group %0;" :: "n"(0) : "memory");
    __syncthreads();
    if (mode == 4)
        {_LDMATRIX.format(".trans")}
    else
        {_LDMATRIX.format("")}
}}
"""
HALF, BFLOAT16, TF32, PLAIN, TRANSPOSED, SHORT_COPY, NO_WAIT, ABSENT_LANE = range(8)


@pytest.fixture(params=["0", "1"], ids=["source", "ptx"])
def run(request, standin, monkeypatch):
    monkeypatch.setenv("STANDIN_PTX", request.param)
    kernel = cu.RawKernel(SOURCE, "run", ["uint*", "uint*", "float*", "int"])

    def launch(mode, a, b=None, c=None):
        b = np.zeros(64, np.uint32) if b is None else b.view(np.uint32)
        c = np.zeros(128, np.float32) if c is None else c
        kernel(a.view(np.uint32), b, c, mode, grid_dim=1, block_dim=32)
        cu.synchronize()

    return launch


@pytest.fixture
def atoms():
    return pytest.importorskip("tensor_layouts.atoms_nv")


def places(layout, values):
    """The offset of each of each lane's values."""
    return np.array([[layout(lane, value) for value in range(values)] for lane in range(32)])


def test_products_have_cutes_fragments(run, atoms):
    random = np.random.default_rng(0)
    for mode, dtype, atom in [
        (HALF, np.float16, atoms.SM80_16x8x16_F32F16F16F32_TN),
        (BFLOAT16, ml_dtypes.bfloat16, atoms.SM80_16x8x16_F32BF16BF16F32_TN),
        (TF32, np.float32, atoms.SM80_16x8x8_F32TF32TF32F32_TN),
    ]:
        m, n, k = atom.shape_mnk
        a, b, c = (random.integers(-9, 9, shape) / 4 for shape in ((m, k), (n, k), (m, n)))
        mine = [
            matrix.ravel("F")[places(layout, matrix.size // 32)].astype(kind)
            for matrix, layout, kind in zip(
                (a, b, c),
                (atom.a_layout, atom.b_layout, atom.c_layout),
                (dtype, dtype, np.float32),
                strict=True,
            )
        ]
        run(mode, *mine)
        np.testing.assert_array_equal(mine[2], (a @ b.T + c).ravel("F")[places(atom.c_layout, 4)])


def test_matrices_are_loaded_as_cute_says(run, atoms):
    for mode, atom in (PLAIN, atoms.SM75_U32x4_LDSM_N), (TRANSPOSED, atoms.SM75_U16x8_LDSM_T):
        given, wanted = (
            places(layout, 128)[:, ::16].astype(np.uint16)
            for layout in (atom.src_layout_bits, atom.dst_layout_bits)
        )
        run(mode, given)
        np.testing.assert_array_equal(given, wanted)


def test_copies_pad_with_zeros_and_arrive_only_when_awaited(run):
    run(SHORT_COPY, words := np.ones((32, 4), np.uint32))
    assert words[:, 0].tolist() == [1, 1, 0, 0] * 8
    run(NO_WAIT, words)
    assert (words == 0xFFFFFFFF).all()


def test_every_lane_must_take_part(run):
    with pytest.raises(cu.CudaError, match="LAUNCH_FAILED"):
        run(ABSENT_LANE, np.ones((32, 4), np.uint32))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_tritons_product_gives_numpys_answer(standin, dtype):
    pytest.importorskip("triton")
    from benchmarks.contenders import with_triton_tiles as peer

    standin.restart(architecture=80)
    m, n, k = sizes = 80, 96, 176
    random, dtypes = np.random.default_rng(0), [np.dtype(dtype)] * 3
    a, b = (random.integers(-3, 4, shape).astype(dtype) for shape in ((m, k), (k, n)))
    code = peer.compiled(peer.product, dtypes, sizes, (64, 64, 32), 80, num_stages=3)
    assert all(name in code.asm["ptx"] for name in ("mma.sync", "ldmatrix", "cp.async"))
    with cu.device("cuda:0"):
        peer.on_standin(code, dtypes, sizes, (2, 2))(a, b, c := np.zeros((m, n), dtype))
    np.testing.assert_array_equal(c, (a.astype(float) @ b.astype(float)).astype(dtype))
