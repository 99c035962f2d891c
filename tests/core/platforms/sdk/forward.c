// A program that runs the command line TARGET with its own arguments, just as they were quoted.
#include <wchar.h>
#include <windows.h>

int main(void) {
  static wchar_t line[65536] = TARGET;
  const wchar_t* rest = GetCommandLineW();
  for (int quoted = 0; *rest && (quoted || *rest != L' '); rest++) quoted ^= *rest == L'"';
  wcscat(line, rest);

  STARTUPINFOW start = {.cb = sizeof start};
  PROCESS_INFORMATION child;
  DWORD code = 127;
  if (CreateProcessW(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &start, &child)) {
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &code);
  }
  return (int)code;
}
