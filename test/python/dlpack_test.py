"""Exchanges arrays with the real NumPy or PyTorch, in both directions.

Usage: dlpack_test.py MODULE (numpy | torch), where dlpack_module.cpp builds MODULE.
If PyTorch finds a GPU, arrays also cross there.
"""

import ctypes
import gc
import importlib
import sys
import weakref
from ctypes import c_char_p, c_size_t, c_void_p, py_object
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal


def declared(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, library))


MODULE = ctypes.PyDLL(sys.argv[1])
PEER: Any = importlib.import_module(sys.argv[2])
take = declared(MODULE, "take", c_void_p, c_void_p, c_void_p)
give = declared(MODULE, "give", c_void_p, c_void_p, c_void_p)
drop = declared(MODULE, "drop", None, c_void_p)
gradient = declared(MODULE, "gradient", c_void_p, c_void_p)
live_bytes = declared(MODULE, "live_bytes", c_size_t)
live_bytes_on_gpu = declared(MODULE, "live_bytes_on_gpu", c_size_t)
last_error = declared(MODULE, "last_error", c_char_p)
new_capsule = declared(ctypes.pythonapi, "PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
pointer_in = declared(ctypes.pythonapi, "PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
rename = declared(ctypes.pythonapi, "PyCapsule_SetName", ctypes.c_int, py_object, c_char_p)
FRESH, USED = b"dltensor", b"used_dltensor"
CPU = 1, 0
LEGACY_STREAM = 1


class Tensor:
    """A tensor of leangrad's, with the two methods by which Python's libraries know DLPack."""

    def __init__(self, handle: int, device: tuple[int, int] = CPU) -> None:
        self.handle = handle
        self.device = device
        weakref.finalize(self, drop, handle)

    @staticmethod
    def of(array: Any, stream: int | None = None) -> "Tensor":
        capsule = array.__dlpack__(stream=stream)
        pointer = pointer_in(capsule, FRESH)
        rename(capsule, USED)
        if handle := take(pointer, stream):
            return Tensor(handle, array.__dlpack_device__())
        raise TypeError(last_error().decode())

    def __dlpack__(self, stream: int | None = None, **_: Any) -> Any:
        return new_capsule(give(self.handle, stream), FRESH, None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device


def as_peer(array: Any) -> Any:
    return array if PEER is np else PEER.from_numpy(array)


def test_views_cross_both_ways_without_a_copy() -> None:
    for dtype in (np.float64, np.float32, np.int64, np.bool_):
        base = (np.arange(24).reshape(2, 3, 4) % 5).astype(dtype)
        views = [base, base[1], base[1, 2, 3, ...], base.T, base[:, 1:, ::2], base[:, :0]]
        views.append(np.lib.stride_tricks.as_strided(base, (5, 4), (0, base.itemsize)))
        if PEER is np:  # PyTorch has no negative strides.
            views.append(base[::-1, :, ::-1])
        for view in views:
            back = np.asarray(PEER.from_dlpack(Tensor.of(as_peer(view))))
            assert_array_equal(back, view, strict=True)
            assert view.size == 0 or back.ctypes.data == view.ctypes.data


def test_a_gradient_outlives_its_tensor() -> None:
    for dtype, tolerance in ((np.float64, 1e-14), (np.float32, 1e-6)):
        x = np.linspace(0, 1, 6000, dtype=dtype).reshape(20, 300).T[::2]
        tensor = Tensor.of(as_peer(x))
        found = PEER.from_dlpack(Tensor(gradient(tensor.handle)))
        del tensor
        assert live_bytes() == x.nbytes
        assert_allclose(np.asarray(found), np.sin(x) + x * np.cos(x), rtol=tolerance)
        del found
        assert live_bytes() == 0


def test_an_array_lives_until_the_last_library_drops_it() -> None:
    array = np.arange(1000.0)
    alive = weakref.ref(array)
    back = PEER.from_dlpack(Tensor.of(as_peer(array)))
    del array
    assert alive() is not None and back[999] == 999
    del back
    assert alive() is None


def test_another_dtype_is_refused_and_released() -> None:
    for dtype in ("int32", "uint8", "float16", "complex128"):
        array = np.ones(3, dtype=dtype)
        alive = weakref.ref(array)
        try:
            Tensor.of(as_peer(array))
        except TypeError as error:
            assert str(error).endswith(f"got {dtype}"), error
        else:
            raise AssertionError(f"{dtype} was taken")
        del array
        assert alive() is None


def exchange_on_gpu(stream: Any) -> None:
    """Each library is still busy when the other gets its array, so both must wait on the device."""
    torch = PEER
    with torch.cuda.stream(stream):
        for dtype, tolerance in ((torch.float64, 1e-14), (torch.float32, 1e-6)):
            for end in (0.5, 1.0):  # The second turn compiles nothing, so the host runs ahead.
                whole = torch.zeros(4000, 10_000, dtype=dtype, device="cuda")
                torch.cuda._sleep(10**8)
                whole += torch.linspace(0, end, 10_000, dtype=dtype, device="cuda")
                x = whole.T[::2]
                tensor = Tensor.of(x, stream.cuda_stream or LEGACY_STREAM)
                found = torch.from_dlpack(Tensor(gradient(tensor.handle), tensor.device))
                copied = found.clone()
                assert torch.allclose(copied, x.sin() + x * x.cos(), rtol=tolerance, atol=0)
                back = torch.from_dlpack(tensor)
                assert back.data_ptr() == x.data_ptr() and back.stride() == x.stride()
    del tensor, found, back
    assert live_bytes_on_gpu() == 0


if __name__ == "__main__":
    for name, test in list(globals().items()):
        if name.startswith("test_"):
            test()
            gc.collect()
            assert live_bytes() == 0, name
    has_gpu = PEER is not np and PEER.cuda.is_available()
    if has_gpu:
        exchange_on_gpu(PEER.cuda.default_stream())
        exchange_on_gpu(PEER.cuda.Stream())
    print(f"passed with {PEER.__name__} {PEER.__version__}{', on a GPU too' if has_gpu else ''}")
