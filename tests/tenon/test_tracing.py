import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tenon

from .models import noise, perceptron

FEEDS = {"x": noise(2, 4)}


def test_a_subscriber_sees_the_load_each_node_and_the_run():
    events = []
    with tenon.subscribe(events.append):
        session = tenon.Session(perceptron())
        session.run(None, FEEDS)
    session.run(None, FEEDS)

    load, *nodes, run = events
    assert (load.kind, run.kind) == ("load", "run")
    assert [event.name for event in nodes] == ["first", "sum", "hidden", "logits", "y"]
    assert (nodes[0].kind, nodes[0].op_type, nodes[0].provider) == ("node", "Gemm", "cpu")
    assert run.start_ns <= nodes[0].start_ns
    assert run.duration_ns >= sum(event.duration_ns for event in nodes)
    assert len({(event.session, event.thread) for event in events}) == 1


def test_dropping_a_subscription_ends_it():
    events = []
    tenon.subscribe(events.append)
    tenon.Session(perceptron())
    assert events == []


def test_a_callback_can_close_its_own_subscription():
    session, events = tenon.Session(perceptron()), []

    def once(event):
        events.append(event)
        subscription.close()

    subscription = tenon.subscribe(once)
    session.run(None, FEEDS)
    assert len(events) == 1


def test_a_failing_callback_does_not_fail_the_run(monkeypatch):
    session, raised = tenon.Session(perceptron()), []
    monkeypatch.setattr(sys, "unraisablehook", lambda info: raised.append(info.exc_type))
    with tenon.subscribe(lambda event: 1 / 0):
        assert session.run(["y"], FEEDS)[0].shape == (2, 3)
    assert raised == [ZeroDivisionError] * 6


def test_no_event_arrives_after_close_while_other_threads_run():
    session, done, late = tenon.Session(perceptron()), threading.Event(), []

    def keep_running():
        while not done.is_set():
            session.run(None, FEEDS)

    def watch_briefly():
        seen, closed = threading.Event(), threading.Event()
        with tenon.subscribe(lambda event: late.append(event) if closed.is_set() else seen.set()):
            assert seen.wait(60)
        closed.set()

    with ThreadPoolExecutor(4) as pool:
        runners = [pool.submit(keep_running) for _ in range(2)]
        try:
            for watcher in [pool.submit(watch_briefly) for _ in range(30)]:
                watcher.result()
        finally:
            done.set()
        for runner in runners:
            runner.result()
    assert late == []


def test_chrome_trace_is_json(tmp_path):
    model = perceptron()
    model.graph.node[0].name = name = 'quote " slash \\ line \n é'
    with tenon.chrome_trace(tmp_path / "trace.json"):
        tenon.Session(model).run(None, FEEDS)
    events = json.loads((tmp_path / "trace.json").read_text(encoding="utf-8"))
    assert [event["cat"] for event in events] == ["load", *["node"] * 5, "run"]
    assert (events[1]["name"], events[1]["ph"], events[1]["pid"]) == (name, "X", os.getpid())
    assert events[1]["args"]["op_type"] == "Gemm"


def test_a_trace_file_that_cannot_be_written_is_an_error(tmp_path):
    with pytest.raises(tenon.Error, match=r"cannot create the trace file .*: No such file"):
        tenon.chrome_trace(tmp_path / "absent" / "trace.json")
    with pytest.raises(tenon.Error, match="is incomplete"):
        tenon.chrome_trace("/dev/full").close()


EXIT_WHILE_TRACING = """
import sys, threading, numpy, tenon
session, seen = tenon.Session(sys.argv[1]), threading.Event()
subscriptions = [tenon.subscribe(lambda event: seen.set()), tenon.chrome_trace(sys.argv[2])]
def keep_running():
    while True:
        session.run(None, {"x": numpy.ones((2, 4), numpy.float32)})
threading.Thread(target=keep_running, daemon=True).start()
seen.wait()
"""


def test_the_process_can_exit_while_a_thread_is_being_traced(tmp_path):
    model, trace = tmp_path / "model.onnx", tmp_path / "trace.json"
    model.write_bytes(perceptron().SerializeToString())
    child = subprocess.run([sys.executable, "-c", EXIT_WHILE_TRACING, model, trace], capture_output=True, timeout=900)
    assert child.returncode == 0, child.stderr.decode()
    assert isinstance(json.loads(trace.read_text()), list)
