// Preloaded into every process of `sanrig leaks`. It starts a program under test again with LSan, before anything else
// has run. Shells, launchers and the system's tools leak by design, and run as they are. Python restarts itself.
//   SANRIG_RESTART    the libraries to preload first
//   SANRIG_PROGRAMS   the programs that the command names, each between colons. They count wherever they lie.
#define _GNU_SOURCE
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

__attribute__((weak)) void __sanitizer_set_report_path(const char* path);

static const char kPreload[] = "LD_PRELOAD=";
static const char kLaunchers[] =
    "*/@(python*|?(ba|da|z|k|fi)sh|busybox|env|time?(out)|nice|nohup|setsid|stdbuf|taskset|xargs|?(g)make|perl*|"
    "uv?(x)|pixi|?(micro)mamba|conda|cargo|rustup)";
static const char kSystem[] = "?(/usr)/@(bin|sbin|lib*)/*";

// The C library has not set up getenv yet.
static char** find(char** variables, const char* start) {
  while (*variables && strncmp(*variables, start, strlen(start))) variables++;
  return *variables ? variables : NULL;
}

static int is_under_test(const char* program, char** named) {
  char entry[PATH_MAX + 2];
  snprintf(entry, sizeof entry, ":%s:", program);
  if (!fnmatch(kLaunchers, strrchr(program, '/'), FNM_EXTMATCH)) return 0;
  return fnmatch(kSystem, program, FNM_EXTMATCH) || (named && strstr(*named, entry));
}

__attribute__((constructor)) static void restart(int count, char** words, char** variables) {
  char **preload = find(variables, kPreload), **wanted = find(variables, "SANRIG_RESTART=");
  if (!preload || !wanted) return;
  char *libraries = strchr(*wanted, '=') + 1, *list = *preload + strlen(kPreload), program[PATH_MAX] = "";
  if (!strncmp(list, libraries, strlen(libraries))) {  // this is the second start, and each child decides anew
    char* rest = list + strlen(libraries) + 1;
    memmove(list, rest, strlen(rest) + 1);
    return;
  }
  if (__sanitizer_set_report_path || readlink("/proc/self/exe", program, sizeof program - 1) <= 0) return;
  if (!is_under_test(program, find(variables, "SANRIG_PROGRAMS="))) return;
  char longer[strlen(*preload) + strlen(libraries) + 2], *original = *preload;
  snprintf(longer, sizeof longer, "%s%s:%s", kPreload, libraries, list);
  *preload = longer;
  execve(program, words, variables);
  *preload = original;
}
