"""OpenGL's buffers as arrays. What OpenGL itself then reads from them is the oracle."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.driver_api import CudaError, driver, ffi
from tests.support.opengl import new_context

START = np.arange(24, dtype=np.float32)


@cu.defkernel
def double(x: cu.Array[cu.float32, 1]):
    for i in cu.prange(len(x)):
        x[i] *= 2


@pytest.fixture
def gl():
    context = new_context()
    yield context
    context.release()


@pytest.fixture
def buffer(gl):
    return gl.buffer(START.tobytes())


def read(buffer):
    return np.frombuffer(buffer.read(), np.float32).tolist()


def test_kernels_the_host_and_opengl_see_each_others_writes(device, gl, buffer):
    expected = START.copy()
    for turn in range(3):
        with cu.map_gl_buffer(buffer.glo if turn else buffer, "float") as x:
            double(x)
            x[turn] = -1
            double(x, stream=cu.Stream())
        expected *= 4
        expected[turn] = -2
        assert read(buffer) == expected.tolist()
        buffer.write(np.float32(turn).tobytes(), offset=40)
        expected[10] = turn
    assert gl.error == "GL_NO_ERROR"
    with pytest.raises(ValueError, match="freed"):
        double(x)


def test_a_shader_reads_what_a_kernel_wrote_on_another_device(device, gl, buffer):
    with cu.map_gl_buffer(buffer, "float") as x, cu.device("check"):
        double(x)
    source = "#version 330\nin float x; out float y; void main() { y = x + 1.0; }"
    program, out = gl.program(vertex_shader=source, varyings=["y"]), gl.buffer(reserve=96)
    gl.simple_framebuffer((1, 1)).use()
    gl.vertex_array(program, buffer, "x").transform(out)
    assert read(out) == (2 * START + 1).tolist()


def test_types_shapes_and_resizing(device, buffer):
    with cu.map_gl_buffer(buffer, "float4") as x:
        assert x.shape == (6,)
    with cu.map_gl_buffer(buffer, np.float32, (8, 3)) as x:
        assert x[7, 1] == 22
    assert read(buffer) == START.tolist()
    buffer.orphan(20)
    for wrong in [("float4",), (np.float32, (8, 3))]:
        with pytest.raises(ValueError, match="has 20 bytes"), cu.map_gl_buffer(buffer, *wrong):
            pass
    with cu.map_gl_buffer(buffer, "float") as x:
        x[:] = 3
    assert read(buffer) == [3] * 5


def test_an_error_in_the_block_loses_no_write(device, buffer):
    with pytest.raises(KeyError), cu.map_gl_buffer(buffer, "float") as x:
        double(x)
        raise KeyError
    assert read(buffer) == (2 * START).tolist()


def test_what_cannot_be_mapped(device, gl, buffer):
    def use(buffer):
        with cu.map_gl_buffer(buffer, "float"):
            pass

    with cu.map_gl_buffer(buffer, "float"), pytest.raises(BufferError, match="mapped already"):
        use(buffer)
    with ThreadPoolExecutor(1) as thread, pytest.raises(RuntimeError, match="not current"):
        thread.submit(use, buffer).result()
    with pytest.raises(TypeError, match="not Texture"):
        use(gl.texture((1, 1), 4))
    name = buffer.glo
    buffer.release()
    for gone in (buffer, name, 0, -1):
        with pytest.raises(ValueError, match="deleted"):
            use(gone)


@pytest.mark.parametrize("fate", ["deleted", "resized"])
def test_the_block_keeps_what_the_buffer_cannot_take(device, buffer, fate):
    with pytest.raises(RuntimeError, match=fate), cu.map_gl_buffer(buffer, "float") as x:
        double(x)
        buffer.release() if fate == "deleted" else buffer.orphan(8)
        double(x)
    double(x)
    assert x.numpy().tolist() == (8 * START).tolist()


def test_results_outlast_a_change_of_context(device, gl, buffer):
    with pytest.raises(RuntimeError, match="not current"), cu.map_gl_buffer(buffer, "float") as x:
        double(x)
        other = new_context()
    other.release()
    gl.__enter__()
    with cu.map_gl_buffer(buffer, "float") as again:
        cu.memcpy(again, x)
    assert read(buffer) == (2 * START).tolist()


def test_a_buffer_is_not_taken_for_another_contexts_of_another_size(gl, buffer):
    other = new_context()
    namesake = other.buffer(START[:4].tobytes())
    assert namesake.glo == buffer.glo
    with pytest.raises(ValueError, match="own context"), cu.map_gl_buffer(buffer, "float"):
        pass
    other.release()
    gl.__enter__()


def test_an_array_that_outlives_the_mapping_is_an_error(device, buffer):
    with pytest.raises(BufferError, match="still alive"), cu.map_gl_buffer(buffer, "float") as x:
        double(x)
        kept = x.numpy()
    assert read(buffer) == kept.tolist() == (2 * START).tolist()


def test_a_capture_cannot_write_after_the_end(device, buffer):
    with cu.map_gl_buffer(buffer, "float") as x:
        with cu.capture() as recording:
            double(x)
        recording.replay()
        recording.replay()
    assert read(buffer) == (4 * START).tolist()
    with pytest.raises(ValueError, match="freed"):
        recording.replay()


@pytest.mark.parametrize("is_shared", [True, False])
def test_nothing_is_copied_if_opengl_runs_on_the_same_gpu(standin, buffer, is_shared):
    standin.configure(gl_interop=is_shared)
    with cu.map_gl_buffer(buffer, "float") as x:
        double(x)
    assert read(buffer) == (2 * START).tolist()
    assert standin.copied_bytes["device_to_host"] == (0 if is_shared else START.nbytes)
    assert standin.calls["cuGraphicsUnmapResources"] == is_shared
    assert not standin.leaks()


@pytest.mark.parametrize("call", ["cuGraphicsMapResources", "cuGraphicsResourceGetMappedPointer"])
def test_a_failure_of_the_driver_leaves_the_buffer_usable(standin, buffer, call):
    standin.fail(call)
    with pytest.raises(CudaError, match=call), cu.map_gl_buffer(buffer, "float"):
        pass
    with cu.map_gl_buffer(buffer, "float") as x:
        double(x)
    assert read(buffer) == (2 * START).tolist()
    assert not standin.leaks()


def test_the_standin_keeps_the_documented_rules(standin, buffer):
    def refuses(error, function, *arguments):
        with pytest.raises(CudaError, match=error):
            function(*arguments)

    cu.synchronize()
    refuses("INVALID_VALUE", driver.cuGraphicsGLRegisterBuffer, 12345, 0)
    resource = driver.cuGraphicsGLRegisterBuffer(buffer.glo, 0)
    twice = ffi.new("CUgraphicsResource[]", [resource] * 2)
    refuses("NOT_MAPPED", driver.cuGraphicsResourceGetMappedPointer, resource)
    refuses("NOT_MAPPED", driver.cuGraphicsUnmapResources, 1, twice, ffi.NULL)
    refuses("INVALID_HANDLE", driver.cuGraphicsMapResources, 2, twice, ffi.NULL)
    driver.cuGraphicsMapResources(1, twice, ffi.NULL)
    refuses("ALREADY_MAPPED", driver.cuGraphicsMapResources, 1, twice, ffi.NULL)
    address, size = driver.cuGraphicsResourceGetMappedPointer(resource)
    driver.cuGraphicsUnmapResources(1, twice, ffi.NULL)
    refuses("INVALID_VALUE", driver.cuMemsetD8, address, 0, size)
    driver.cuGraphicsUnregisterResource(resource)
    refuses("INVALID_HANDLE", driver.cuGraphicsUnregisterResource, resource)
