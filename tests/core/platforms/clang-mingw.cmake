# 64-bit Windows with ASan, from Linux: clang with MinGW-w64's libraries, and the runtime from conda-forge's
# compiler-rt for win-64. WINDOWS_COMPILER_RT names the folder that holds clang_rt.asan_dynamic-x86_64.dll.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)

# clang does not find the folder of Debian's gcc, whose name ends in "-posix".
execute_process(COMMAND x86_64-w64-mingw32-gcc-posix -print-libgcc-file-name OUTPUT_VARIABLE libgcc)
get_filename_component(gcc "${libgcc}" DIRECTORY)

set(CMAKE_C_COMPILER clang-19)
set(CMAKE_CXX_COMPILER clang++-19)
foreach(language C CXX)
  set(CMAKE_${language}_COMPILER_TARGET x86_64-w64-windows-gnu)
  set(CMAKE_${language}_FLAGS_INIT "-B$ENV{WINDOWS_COMPILER_RT}")
endforeach()
string(APPEND CMAKE_CXX_FLAGS_INIT " -isystem ${gcc}/include/c++ -isystem ${gcc}/include/c++/x86_64-w64-mingw32")

# MinGW's DLLs allocate from msvcrt.dll, where ASan cannot see it.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -L${gcc} -static-libgcc -static-libstdc++")
endforeach()
