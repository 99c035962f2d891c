"""The runtimes' options for the runs that are no ordinary test, by variable."""

from sanrig.checkers.options import READABLE, format_options

NO_RACE_EXIT_CODE = {"TSAN_OPTIONS": "exitcode=0"}
LISTING = {"LSAN_OPTIONS": "detect_leaks=0", **NO_RACE_EXIT_CODE}
NO_REPORTS_AT_EXIT = {"TSAN_OPTIONS": "report_bugs=0", "LSAN_OPTIONS": "detect_leaks=0"}
IN_A_DEBUGGER = {"ASAN_OPTIONS": "abort_on_error=1", "TSAN_OPTIONS": "abort_on_error=1"}
# No report but a fatal one may stop a build.
IN_A_BUILD = {
    "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0:detect_odr_violation=0",
    "LSAN_OPTIONS": "detect_leaks=0",
    "MSAN_OPTIONS": "poison_in_malloc=0:poison_in_free=0",
    "TSAN_OPTIONS": "report_bugs=0",
    "UBSAN_OPTIONS": "halt_on_error=0",
}


def in_a_watched_build(checks_leaks: bool) -> dict[str, str]:
    """Return the options with which each program of a build logs its reports, while the build goes on."""
    readable = format_options({"symbolize": "0"} | {option.name: option.value for option in READABLE})
    # `accounting.c` checks the project's programs for leaks as they exit. Other programs' leaks do not count.
    leaks = f"detect_leaks={int(checks_leaks)}:leak_check_at_exit=0:intercept_tls_get_addr=0:malloc_context_size=64"
    lenient = "verify_asan_link_order=0:detect_odr_violation=0:allocator_may_return_null=1"
    return {
        "ASAN_OPTIONS": f"{leaks}:{readable}:{lenient}",
        "LSAN_OPTIONS": f"{leaks}:{readable}",
        "TSAN_OPTIONS": f"exitcode=0:{readable}",
        "UBSAN_OPTIONS": f"halt_on_error=0:print_stacktrace=1:report_error_type=1:{readable}",
    }
