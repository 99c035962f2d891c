import threading
import time
from pathlib import Path

import shared


def is_running(thread):
    """Whether it has neither ended nor paused in a plain futex wait with a timeout."""
    try:
        words = Path(f"/proc/self/task/{thread.native_id}/syscall").read_text().split()
    except OSError:
        return False
    return not (words[0] == "202" and words[2] == "0x80" and words[4] != "0x0")


def test_renewed():
    shared.renew()
    reader = threading.Thread(target=shared.first_byte)
    reader.start()
    while is_running(reader):
        time.sleep(0.001)
    shared.renew()
    reader.join()


def test_mutex_and_gil():
    inside = threading.Event()

    def spin():
        inside.set()
        while True:
            pass

    threading.Thread(target=shared.call_locked, args=[spin], daemon=True).start()
    inside.wait()
    shared.call_locked(int)


def test_busy_threads():
    def spin():
        end = time.monotonic() + 0.8
        while time.monotonic() < end:
            pass

    threads = [threading.Thread(target=spin) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
