"""What a hunt for growth costs the program, beside heaptrack and memray. docs/benchmarks.md gives the figures.

.venv/bin/python benchmarks/growth.py [--work FOLDER] [NAME...]

Each program reports its own time and memory, so no tool's start or report counts. Plain and hunted runs take turns, and
the figure is the median of the pairs' ratios. A peer that is not on PATH is left out.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from harness import SANRIG, Cost, Job, main, run, write

ROUNDS, PEER_ROUNDS = 11, 3
FILES = {
    "loop.cc": """#include <sys/resource.h>
#include <fstream>
#include <string>
#include <vector>
int main() {
  std::vector<std::string*> slots(500000);
  for (unsigned long i = 0; i < 6000000; i++) {
    auto& slot = slots[i < slots.size() ? i : i * 7919 % 4096];
    delete slot;
    slot = new std::string(16 + i % 7 * 24, 'x');
  }
  rusage used;
  getrusage(RUSAGE_SELF, &used);
  double seconds = used.ru_utime.tv_sec + used.ru_stime.tv_sec + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
  std::ofstream("cost") << "Seconds: " << seconds << "\\n" << std::ifstream("/proc/self/status").rdbuf();
}
""",
    "redis.sh": """rm -f redis.sock
"$@" redis-server --port 0 --unixsocket redis.sock --save '' &
until redis-cli -s redis.sock ping; do kill -0 $! || exit 1; sleep 0.1; done
redis-benchmark -s redis.sock -q -r 100000 -n 300000 -P 16 -d 100 -t set,get,lpush,lpop,hset
redis-cli -s redis.sock info > info
redis-cli -s redis.sock shutdown nosave
wait
""",
    "app.py": """import asyncio, json, time
async def answer(reader, writer):
    while line := await reader.readline():
        order = json.loads(line)
        writer.write(json.dumps({"id": order["id"], "total": sum(order["prices"])}).encode() + b"\\n")
async def main():
    async with await asyncio.start_unix_server(answer, "app.sock"):
        reader, writer = await asyncio.open_unix_connection("app.sock")
        began = time.process_time()
        for number in range(20000):
            writer.write(json.dumps({"id": number, "prices": [1.5, 2.5, number]}).encode() + b"\\n")
            await reader.readline()
        writer.close()
    with open("cost", "w") as file:
        print("Seconds:", time.process_time() - began, open("/proc/self/status").read(), file=file)
asyncio.run(main())
""",
}
HUNT = (SANRIG, "leaks", "--leaks", "growth", "--repeat", "1", "--")
HEAPTRACK = ("heaptrack", "-o", "heaptrack-data")
ANY_VERDICT = (0, 3, 4)


def own_cost(folder: Path, argv: Sequence[str]) -> Cost:
    (folder / "cost").unlink(missing_ok=True)
    run(Job(argv, folder, ANY_VERDICT))
    cost = dict(re.findall(r"(\w+):\s+([\d.]+)", (folder / "cost").read_text()))
    return Cost(float(cost["Seconds"]), int(cost["VmHWM"]) / 1024)  # ru_maxrss would start from the parent's size


def redis_cost(folder: Path, prefix: Sequence[str]) -> Cost:
    run(Job(["sh", "redis.sh", *prefix], folder))
    info = dict(re.findall(r"(\w+):([\d.]+)", (folder / "info").read_text()))
    return Cost(float(info["used_cpu_sys"]) + float(info["used_cpu_user"]), int(info["used_memory_rss"]) / 2**20)


def ratios(measure: Callable[[Sequence[str]], Cost], plain: Sequence[str], other: Sequence[str], rounds: int) -> str:
    pairs = [(measure(plain), measure(other)) for _ in range(rounds)]
    times = sorted(second.seconds / first.seconds for first, second in pairs)
    memory = median(second.peak_mib / first.peak_mib for first, second in pairs)
    return f"{median(times):.2f} times the processor time ({times[0]:.2f} to {times[-1]:.2f}), {memory - 1:+.0%} memory"


def loop(work: Path) -> Iterator[str]:
    folder = write(work / "growth", FILES)
    subprocess.run(["c++", "-O2", "-g", "loop.cc", "-o", "loop"], cwd=folder, check=True)
    measure = partial(own_cost, folder)
    yield f"sanrig: {ratios(measure, ['./loop'], [*HUNT, './loop'], ROUNDS)}; at most 1.5 and +20%"
    if shutil.which("heaptrack"):
        yield f"heaptrack: {ratios(measure, ['./loop'], [*HEAPTRACK, './loop'], PEER_ROUNDS)}"


def redis(work: Path) -> Iterator[str]:
    if not shutil.which("redis-server"):
        yield "needs redis-server"
        return
    measure = partial(redis_cost, write(work / "growth", FILES))
    yield f"sanrig: {ratios(measure, (), HUNT, ROUNDS)}; at most 1.15 and +20%"
    if shutil.which("heaptrack"):
        yield f"heaptrack: {ratios(measure, (), HEAPTRACK, PEER_ROUNDS)}"


def python(work: Path) -> Iterator[str]:
    measure, app = partial(own_cost, write(work / "growth", FILES)), [sys.executable, "app.py"]
    yield f"sanrig: {ratios(measure, app, [*HUNT, *app], ROUNDS)}; at most 1.15 and +20%"
    if shutil.which("memray"):  # without this option it would not see an object
        memray = ["memray", "run", "--trace-python-allocators", "-f", "-o", "memray-data", "app.py"]
        yield f"memray: {ratios(measure, app, memray, PEER_ROUNDS)}"


if __name__ == "__main__":
    main(__doc__, loop, redis, python)
