"""Checks the arrays that a user gives, and brings each into the form that the C++ reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._core import Error

MOST_ID = 2**32 - 2
STORED_TYPES = ("float32", "float64", "float16", "int8", "uint8", "int16", "uint16")


def on_host(value: Any, name: str) -> Any:
    if hasattr(value, "detach"):
        value = value.detach()
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] not in (1, 3):
        raise TypeError(f"{name}: the array is on a device; move it to the CPU")
    return value


def is_bfloat16(value: Any) -> bool:
    return str(getattr(value, "dtype", "")) == "torch.bfloat16"


def as_numpy(value: Any, name: str) -> NDArray[Any]:
    value = on_host(value, name)
    if is_bfloat16(value):
        value = value.float()
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return np.from_dlpack(value)
    return np.asarray(value)


def packed(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def integers(array: NDArray[Any], name: str, what: str, least: int, most: int) -> NDArray[Any]:
    if array.size == 0:
        return array
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name}: the array is {array.dtype}; give integers")
    for end in (int(array.min()), int(array.max())):
        if not least <= end <= most:
            raise Error(f"{name}: there is no {what} {end}; they count from 0, up to {most}")
    return array


def is_mask(array: NDArray[Any], count: int) -> bool:
    """As in a dataset's folder, integers are one if each of three or more nodes has a 0 or a 1."""
    if array.dtype.kind in "iu" and len(array) == count > 2:
        return bool(array.min() >= 0 and array.max() <= 1)
    return array.dtype.kind == "b"


def ids(value: Any, name: str, count: int | None) -> NDArray[Any]:
    """One id, a list of them, or a mask if the `count` of nodes is known."""
    array = np.atleast_1d(as_numpy(value, name))
    if array.ndim != 1:
        raise ValueError(f"{name}: the shape is {list(array.shape)}; give a list of ids")
    if count is not None and is_mask(array, count):
        if len(array) != count:
            raise ValueError(f"{name}: the mask has {len(array)} entries; give {count}")
        array = np.flatnonzero(array)
    return packed(integers(array, name, "id", 0, MOST_ID), np.uint32)


def edges(value: Any, name: str) -> NDArray[Any]:
    array = as_numpy(value, name)
    if array.ndim != 2 or len(array) != 2:
        raise ValueError(f"{name}: the shape is {list(array.shape)}; give [2, edges]")
    return packed(integers(array, name, "node", 0, MOST_ID), np.uint32)


def real(value: Any, name: str) -> NDArray[Any]:
    array = as_numpy(value, name)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name}: the array is {array.dtype}; give numbers")
    return array


def floats(value: Any, name: str) -> NDArray[Any]:
    return packed(real(value, name), np.float32)


def numbers(value: Any, name: str, count: int) -> NDArray[Any]:
    array = real(value, name)
    if array.shape != (count,):
        raise ValueError(f"{name}: the shape is {list(array.shape)}; give [{count}]")
    return packed(array, np.float64)


def times(value: Any, name: str, count: int) -> NDArray[Any]:
    given = real(value, name)
    array = numbers(given, name, count)
    if given.dtype.kind in "iu":
        with np.errstate(invalid="ignore"):
            rounded = given[array.astype(given.dtype) != given]
        if len(rounded):
            raise ValueError(
                f"{name}: times are kept as float64, which would round {rounded[0]}; give edge and "
                "node times in a coarser unit, such as microseconds for nanoseconds (t // 1000)"
            )
    return array


def label_rows(value: Any, name: str, count: int) -> NDArray[Any]:
    array = real(value, name)
    if array.ndim not in (1, 2) or len(array) != count or array.size == 0:
        raise ValueError(f"{name}: the shape is {list(array.shape)}; give {count} labels or rows")
    return array


def task_for(value: Any, name: str, count: int) -> str | None:
    """The task of floats. The library knows that of integers and booleans."""
    array = label_rows(value, name, count)
    if array.dtype.kind != "f":
        return None
    known = array[~np.isnan(array)]
    if array.size != count:
        return "multilabel" if ((known == 0) | (known == 1)).all() else "regression"
    if ((known == np.floor(known)) & (known >= -1)).all():
        raise ValueError(
            f"{name}: these floats are whole numbers, which could be classes or targets; give "
            'task="multiclass" or task="regression", or task="multilabel" for one logit of 0 or 1'
        )
    return "regression"


def labels(value: Any, name: str, count: int, task: str | None) -> NDArray[Any]:
    """Classes as int32, or else targets as float32."""
    array = label_rows(value, name, count)
    if array.size != count or array.dtype.kind == "f" or task not in (None, "multiclass"):
        return packed(array, np.float32)
    if array.dtype.kind == "i":
        array = np.maximum(array, -1)
    if array.dtype != bool:
        integers(array, name, "class", -1, 2**31 - 1)
    return packed(array, np.int32)


def rows(value: Any, name: str) -> Any:
    """Copies them only if they are strided, misaligned, of the other byte order or booleans."""
    if is_bfloat16(value):  # NumPy has no such type, so the C++ takes the tensor itself.
        return on_host(value, name).contiguous()
    array = as_numpy(value, name)
    dtype = "uint8" if array.dtype == bool else array.dtype.name
    if dtype not in STORED_TYPES:
        raise TypeError(f"{name}: the array is {dtype}; give one of {', '.join(STORED_TYPES)}")
    return packed(array, dtype)


def dtype_name(dtype: Any) -> str:
    """From a name, or from NumPy's or PyTorch's type."""
    name = str(dtype).removeprefix("torch.")
    return (
        name if name in (*STORED_TYPES, "bfloat16") or name != str(dtype) else np.dtype(dtype).name
    )
