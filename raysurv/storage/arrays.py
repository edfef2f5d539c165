"""Named arrays as safetensors bytes. Arrays of text travel as JSON inside them; nothing is pickled."""

import json

import numpy as np
from safetensors.numpy import load, save

Arrays = dict[str, np.ndarray]

_TEXT = "text.json"


def encode(arrays: Arrays) -> bytes:
    text = {name: array.tolist() for name, array in arrays.items() if array.dtype.kind == "U"}
    numbers = {name: np.ascontiguousarray(array) for name, array in arrays.items() if name not in text}
    return save(numbers | {_TEXT: np.frombuffer(json.dumps(text).encode(), np.uint8)})


def decode(data: bytes) -> Arrays:
    arrays = load(data)
    text = json.loads(arrays.pop(_TEXT).tobytes())
    return arrays | {name: np.array(values, dtype=str) for name, values in text.items()}


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}
