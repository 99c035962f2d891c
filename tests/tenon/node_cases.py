"""onnx's node test cases.

onnx computes them on import, with Python loops that are several times slower in a sanitized process. So a plain
process runs this file to compute them, and pytest's cache keeps the result.
"""

import os
import pickle
import subprocess
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

BASIC_TYPES = {onnx.TensorProto.FLOAT, onnx.TensorProto.INT32, onnx.TensorProto.INT64, onnx.TensorProto.BOOL}


class Case(NamedTuple):
    name: str
    model: bytes
    operators: set[str]
    has_only_basic_types: bool
    data_sets: list
    rtol: float
    atol: float


def load(cache_folder):
    key = f"onnx-{onnx.__version__}-numpy-{np.__version__}-{zlib.crc32(Path(__file__).read_bytes()):x}"
    path = cache_folder and cache_folder / f"{key}.pickle"
    if path and path.exists():
        data = path.read_bytes()
    else:
        plain = {name: value for name, value in os.environ.items() if name not in ("LD_PRELOAD", "PYTHONMALLOC")}
        plain["PYTHONPATH"] = os.pathsep.join(sys.path)
        # Without -S, the environment's start-up hook would load the sanitizer again.
        command = [sys.executable, "-S", "-W", "ignore", __file__]
        data = subprocess.run(command, env=plain, stdout=subprocess.PIPE, check=True).stdout
        if path:
            draft = path.with_suffix(f".{os.getpid()}")
            draft.write_bytes(data)
            draft.replace(path)
    return [Case(*fields) for fields in pickle.loads(data)]


def _node_types(graph):
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.name == "to":
            yield attribute.i
        elif attribute.HasField("t"):
            yield attribute.t.data_type


def _arrays(values):
    return [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else np.asarray(v) for v in values]


def _fields(case):
    graph = case.model.graph
    can_be_fed = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]} <= BASIC_TYPES
    basic = can_be_fed and set(_node_types(graph)) <= BASIC_TYPES
    data_sets = [(_arrays(inputs), _arrays(outputs)) for inputs, outputs in case.data_sets] if can_be_fed else []
    operators = {node.op_type for node in graph.node}
    return case.name, case.model.SerializeToString(), operators, basic, data_sets, case.rtol, case.atol


if __name__ == "__main__":
    from onnx.backend.test.loader import load_model_tests

    pickle.dump([_fields(case) for case in load_model_tests(kind="node")], sys.stdout.buffer)
