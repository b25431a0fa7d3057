"""Writes the files beside it with NumPy, as the reference for load_npy and save_npy."""

from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
COUNTS = np.arange(6).reshape(2, 3)


def write(name: str, array: object, version: int = 1) -> None:
    with (HERE / f"{name}.npy").open("wb") as file:
        np.lib.format.write_array(file, np.asarray(array), version=(version, 0))


write("float64", COUNTS / 2)
write("float32_big_v2", (COUNTS / 2).astype(">f4"), version=2)
write("float16", np.array([-1.5, 65504, 2.0**-24, np.inf, np.nan], "<f2"))
write("int16_big_fortran_v3", np.asfortranarray(np.arange(-6, 6).reshape(2, 3, 2), ">i2"), 3)
write("int64_scalar", np.int64(-7))
write("bool", np.array([True, False, True]))
