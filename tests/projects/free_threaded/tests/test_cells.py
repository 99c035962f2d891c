import queue
import threading
from functools import partial

import cells


def together(*functions, times=2000):
    barrier = threading.Barrier(len(functions))

    def repeat(function):
        barrier.wait()
        for _ in range(times):
            function()

    threads = [threading.Thread(target=repeat, args=[function]) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def under(lock, function):
    with lock:
        function()


def test_safe_with_a_mutex():
    together(*[cells.Cell().add_with_mutex] * 3)


def test_safe_with_a_critical_section():
    together(*[cells.Cell().rewrite] * 3, times=300)


def test_safe_with_a_python_lock():
    cell, lock = cells.Cell(), threading.Lock()
    together(partial(under, lock, cell.add), partial(under, lock, cell.add), partial(cell.add_with_lock, lock))
    assert cell.peek() == 6000


def test_safe_when_handed_over():
    channel, shelf = queue.SimpleQueue(), {}

    def make():
        cell = cells.Cell()
        cell.add()
        channel.put(cell)

    together(make, lambda: channel.get().add())
    together(*[partial(cells.swap, shelf)] * 3)


def test_safe_in_the_interpreter():
    texts = []
    together(lambda: texts.append(b"x" * 300 + b"y"), lambda: texts and texts[-1] + b"z")


def test_race_with_two_locks():
    cell = cells.Cell()
    together(partial(under, threading.Lock(), cell.add), partial(under, threading.Lock(), cell.add))


def test_race_in_one_call_each():
    together(*[cells.Cell().add_once] * 2, times=1)


def test_race_with_an_unlocked_reader():
    cell = cells.Cell()
    together(cell.add_with_mutex, cell.peek, times=20000)


def test_race_in_memcpy():
    together(*[partial(cells.copy, bytes(4000))] * 2)


def test_one_thread():
    assert cells.count_call() > 0
