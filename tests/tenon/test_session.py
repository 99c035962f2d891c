import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import tenon

from .models import make_model, noise, one_node, perceptron


@pytest.mark.parametrize("arena", [None, True, False])
def test_perceptron_agrees_with_the_reference(arena):
    session = tenon.Session(perceptron(), arena=arena)
    for batch in (1, 5):
        feeds = {"x": noise(batch, 4)}
        for actual, wanted in zip(
            session.run(None, feeds), ReferenceEvaluator(perceptron()).run(None, feeds), strict=True
        ):
            np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6, strict=True)


def test_model_can_be_a_path_or_bytes_or_have_external_data(tmp_path):
    path = tmp_path / "modèle.onnx"
    onnx.save(perceptron(), path, save_as_external_data=True, size_threshold=0)
    feeds = {"x": noise(2, 4)}
    wanted = tenon.Session(perceptron()).run(["y"], feeds)
    for source in (path, str(path), perceptron().SerializeToString()):
        np.testing.assert_array_equal(tenon.Session(source).run(["y"], feeds), wanted)
    with pytest.raises(tenon.Error, match="initializer 'w1': its data is in another file"):
        tenon.Session(path.read_bytes())


def test_session_describes_itself():
    session = tenon.Session(perceptron())
    assert session.inputs == (tenon.ValueInfo("x", np.dtype("float32"), ("batch", 4)),)
    assert [output.name for output in session.outputs] == ["y", "logits"]
    assert session.providers == ("cpu",)


def test_outputs_come_in_the_order_asked_for():
    session, feeds = tenon.Session(perceptron()), {"x": noise(2, 4)}
    np.testing.assert_array_equal(session.run(["logits", "y"], feeds), session.run(None, feeds)[::-1])


def test_an_initializer_is_the_default_of_an_input():
    x = noise(2)
    session = tenon.Session(make_model([helper.make_node("Neg", ["x"], ["y"])], {"x": x}, initializers={"x": x}))
    assert session.inputs == ()
    np.testing.assert_array_equal(session.run(None, {"x": 2 * x})[0], -2 * x)
    np.testing.assert_array_equal(session.run(None, {})[0], -x)


def test_writing_to_an_output_changes_nothing_else():
    session = tenon.Session(make_model([helper.make_node("Identity", ["w"], ["y"])], {}, initializers={"w": noise(3)}))
    session.run(None, {})[0][:] = 0
    np.testing.assert_array_equal(session.run(None, {})[0], noise(3))


@pytest.mark.parametrize(
    "x",
    [
        noise(3, 4).T,
        noise(6)[::-2],
        np.broadcast_to(noise(3), (2, 3)),
        np.frombuffer(b"\0" + noise(3).tobytes(), np.float32, offset=1),
        np.float32(2),
        noise(0, 3),
    ],
    ids=["transposed", "reversed", "read-only", "unaligned", "scalar", "empty"],
)
def test_any_layout_can_be_fed(x):
    model, _ = one_node("Neg", x)
    np.testing.assert_array_equal(tenon.Session(model).run(None, {"x0": x})[0], np.asarray(-x), strict=True)


def test_any_nonzero_byte_is_true():
    model, feeds = one_node("Not", np.array([0, 1, 2, 255], np.uint8).view(bool))
    assert tenon.Session(model).run(None, feeds)[0].tolist() == [True, False, False, False]


def test_threads_share_a_session():
    session = tenon.Session(perceptron(), arena=True)
    batches = [{"x": noise(1 + index % 7, 4, seed=index)} for index in range(60)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feeds: session.run(["y"], feeds), batches))
    for feeds, result in zip(batches, results, strict=True):
        np.testing.assert_array_equal(result, session.run(["y"], feeds))


def test_a_run_releases_the_gil():
    model, feeds = one_node("MatMul", noise(200, 200), noise(200, 200))
    session, go, seen = tenon.Session(model), threading.Event(), []
    feeds = list(feeds.items())
    other = threading.Thread(target=lambda: seen.append(go.wait()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # from here, the other thread can only run if this one lets go
    try:
        go.set()
        ran_meanwhile = any(session._native.run(feeds) and seen for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert ran_meanwhile


def test_the_arena_is_off_just_where_a_sanitizer_watches_the_heap():
    mapped = Path("/proc/self/maps").read_text()
    sanitized = any(f"{prefix}{name}" in mapped for prefix in ("lib", "rt.") for name in ("asan", "lsan", "tsan"))
    assert tenon.arena_by_default() is not (sanitized or "vgpreload" in mapped)
