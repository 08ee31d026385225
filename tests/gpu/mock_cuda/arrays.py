"""The mock's counters and settings, and arrays in its memory."""

import ctypes

import numpy as np

DRIVER = ctypes.CDLL("libcuda.so.1")
DRIVER.mock_count.restype = ctypes.c_long
CPU, CUDA = 1, 2
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def count(name):
    return DRIVER.mock_count(name.encode())


def configure(name, value):
    DRIVER.mock_set(name.encode(), ctypes.c_long(value))


def call(name, *arguments):
    """Calls the driver within the context, as another library would."""
    DRIVER.cuCtxPushCurrent_v2(None)
    assert getattr(DRIVER, name)(*arguments) == 0
    DRIVER.cuCtxPopCurrent_v2(None)


def new_stream():
    stream = ctypes.c_void_p()
    call("cuStreamCreate", ctypes.byref(stream), 1)
    return stream


def address_in(capsule):
    return ctypes.c_void_p(_pointer_of(capsule, b"dltensor"))


def relabelled(capsule, device):
    """In a DLTensor, the kind of device follows the address of the data."""
    ctypes.c_int32.from_address(address_in(capsule).value + 8).value = device
    return capsule


class DeviceArray:
    """A copy of an array, `offset` bytes into the mock's memory, which `view` shows."""

    def __init__(self, array, offset=0):
        address = ctypes.c_uint64()
        call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(array.nbytes + offset + 1))
        self.address = address.value + offset
        memory = (ctypes.c_char * array.nbytes).from_address(self.address)
        self.view = np.frombuffer(memory, array.dtype).reshape(array.shape)
        self.view[...] = array

    def __dlpack__(self, **keywords):
        return relabelled(self.view.__dlpack__(), CUDA)

    def __dlpack_device__(self):
        return CUDA, 0


def to_host(array):
    class OnHost:
        def __dlpack__(self, **keywords):
            return relabelled(array.__dlpack__(), CPU)

        def __dlpack_device__(self):
            return CPU, 0

    assert array.__dlpack_device__() == (CUDA, 0)
    return np.from_dlpack(OnHost()).copy()
