"""Stands in for compute-sanitizer on a GPU: it runs the program, and logs what tests/projects/cuda has planted."""

import os
import subprocess
import sys
from pathlib import Path

words, options = sys.argv[1:], {}
while words[0].startswith("--"):
    options[words[0]], words = words[1], words[2:]
case, source = words[-1], os.environ["FILL_SOURCE"]

if case in ("device", "device_overflows"):
    place = f"    at fill(int *)+0x50 in {source}:6"
    lines = [*["Invalid __global__ write of size 4 bytes", place, ""] * 2, "ERROR SUMMARY: 2 errors"]
elif case == "device_leaks" and options["--leak-check"] == "full":
    place = f"        Host Frame: on_device(int, bool) in {source}:10 [0x1] in {words[0]}"
    lines = ["Leaked 16 bytes at 0x7f00000000", place, "", "ERROR SUMMARY: 1 error"]
elif case.startswith("device"):
    lines = ["ERROR SUMMARY: 0 errors"]
else:
    lines = ["Target application terminated before first instrumented API call"]

log = options["--log-file"].replace("%p", str(os.getpid()))
Path(log).write_text("".join(f"========= {line}\n" for line in ["COMPUTE-SANITIZER", *lines]))
sys.exit(subprocess.call(words))
