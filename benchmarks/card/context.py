"""The GPU's primary context."""

import ctypes


def hold_context() -> None:
    """Keeps the context until the process ends. Else each engine would create it anew."""
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
