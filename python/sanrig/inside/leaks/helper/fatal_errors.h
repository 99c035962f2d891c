// pytest captures stderr in a file that dies with the process, and CPython's account of a fatal error with it.
#pragma once

// On abort, copies the end of that file to `output`, and a fatal error to the log `python-fatal.PID`.
void keep_fatal_errors(int output);
