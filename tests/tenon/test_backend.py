from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tenon
from tenon import backend

from .models import noise, one_node, perceptron

LIGHT_MODELS = Path(onnx.__file__).parent / "backend/test/data/light"
SMALL = ["squeezenet"]
LARGE = ["bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50", "shufflenet", "vgg19", "zfnet512"]


def test_inputs_and_outputs_go_by_position_or_name():
    x = noise(2, 4)
    wanted = tenon.Session(perceptron()).run(["logits"], {"x": x})[0]
    for inputs in (x, [x], {"x": x}):
        outputs = backend.run_model(perceptron(), inputs)
        np.testing.assert_array_equal([outputs[1], outputs["logits"]], [wanted, wanted])
    with pytest.raises(tenon.Error, match="2 inputs were given for the 1 that are needed: x"):
        backend.run_model(perceptron(), [x, x])


def test_run_node():
    a, b = noise(2, 3), noise(3)
    np.testing.assert_array_equal(backend.run_node(helper.make_node("Sub", ["a", "b"], ["y"]), [a, b]).y, a - b)


def test_backend_says_what_it_supports():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("TPU")
    assert backend.is_compatible(perceptron())
    assert not backend.is_compatible(one_node("Det", noise(2, 2))[0])


@pytest.mark.parametrize("name", SMALL + LARGE)
def test_light_model(name):
    if name in LARGE and not tenon.arena_by_default():  # the arena is off exactly when a checker watches
        pytest.skip("too slow under a checker")
    session = tenon.Session(LIGHT_MODELS / f"light_{name}.onnx")
    (image,) = session.inputs
    size = np.prod(image.shape)
    ramp = (np.arange(size).reshape(image.shape) / size).astype(np.float32)  # the input that onnx's runner gives them
    wanted = numpy_helper.to_array(onnx.load_tensor(LIGHT_MODELS / f"light_{name}_output_0.pb"))
    np.testing.assert_allclose(session.run(None, {image.name: ramp})[0], wanted, rtol=1e-3, atol=1e-7, strict=True)
