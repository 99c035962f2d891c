"""The sanitizers of gcc, clang and MSVC."""
