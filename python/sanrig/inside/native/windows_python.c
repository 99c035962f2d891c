// A python.exe that loads ASan first. `sanrig.environment.windows_python` says why, and writes paths.h.
#include "paths.h"

// Declared here, so that it compiles with any Windows compiler's headers.
typedef unsigned short Wide;
__declspec(dllimport) void* __stdcall LoadLibraryExW(const Wide*, void*, unsigned long);
__declspec(dllimport) void* __stdcall GetProcAddress(void*, const char*);
__declspec(dllimport) Wide* __stdcall GetCommandLineW(void);
__declspec(dllimport) Wide** __stdcall CommandLineToArgvW(const Wide*, int*);

enum { SEARCH_ITS_OWN_FOLDER = 8 };  // LOAD_WITH_ALTERED_SEARCH_PATH
static const Wide runtime_path[] = {RUNTIME, 0}, python_path[] = {PYTHON, 0};

int main(void) {
  int count = 0;
  Wide** words = CommandLineToArgvW(GetCommandLineW(), &count);
  void* runtime = LoadLibraryExW(runtime_path, 0, SEARCH_ITS_OWN_FOLDER);
  void* python = runtime ? LoadLibraryExW(python_path, 0, SEARCH_ITS_OWN_FOLDER) : 0;
  void* entry = python ? GetProcAddress(python, "Py_Main") : 0;
  return entry ? ((int (*)(int, Wide**))entry)(count, words) : (int)0xC0000135;  // a DLL was not found
}
