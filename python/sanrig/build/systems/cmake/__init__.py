"""CMake and CTest."""
