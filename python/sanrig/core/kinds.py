"""The kinds of finding, of set-aside evidence and of stack. Logic tests these, never a title or a message."""

import re
from enum import Enum, StrEnum
from typing import Self

# ASan, MSan, the C++ library and sanrig end the process at these. The other sanitizers report and go on.
_FATAL = (
    r"(heap|stack|global|dynamic|container|intra-object|use-after|double-free|bad-|alloc|new-delete|calloc|"
    r"realloc|pvalloc|odr|initialization|negative-size|unknown-crash|out-of-memory|invalid-(pointer|alloc|aligned|"
    r"posix)|unreachable|missing-return).*|.*param-overlap|use-of-uninitialized-value|library-assertion|deadlock"
)
_FAILS_AT_EXIT = r"leak|(data-race|lock-order|thread-leak|signal-).*|.*mutex.*"  # LSan's and TSan's


class OpenEnum(StrEnum):
    """An enum that accepts any name, since a tool or another version of sanrig may use one that is not listed."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str):
            return None
        member = str.__new__(cls, value)
        member._name_ = member._value_ = value
        return member

    def __deepcopy__(self, _memo: object) -> Self:
        return self


class FindingKind(OpenEnum):
    """What sort of bug a finding is. The members are the kinds that sanrig names itself or treats specially.

    Any other keeps the name that its checker gave it, and the properties classify it by that name.
    """

    UNSTATED = ""  # in a baseline entry that gives only an id

    LEAK = "leak"
    GROWTH = "growth"
    DESCRIPTOR_LEAK = "descriptor-leak"
    THREAD_LEAK = "thread-leak"  # also TSan's name for a thread that was never joined
    REFERENCE_LEAK = "reference-leak"
    REFERENCE_OVER_RELEASE = "reference-over-release"

    HEAP_BUFFER_OVERFLOW = "heap-buffer-overflow"
    CONTAINER_OVERFLOW = "container-overflow"
    STACK_OVERFLOW = "stack-overflow"
    USE_AFTER_POISON = "use-after-poison"
    DOUBLE_FREE = "double-free"
    BAD_FREE = "bad-free"
    ODR_VIOLATION = "odr-violation"
    UNINITIALIZED = "use-of-uninitialized-value"
    LIBRARY_ASSERTION = "library-assertion"
    SIGNED_INTEGER_OVERFLOW = "signed-integer-overflow"

    DATA_RACE = "data-race"
    DEADLOCK = "deadlock"

    SEGV = "SEGV"
    ABRT = "ABRT"
    ACCESS_VIOLATION = "access-violation"  # SEGV on Windows

    INVALID_GLOBAL_WRITE = "invalid-global-write"
    INVALID_COPY = "invalid-copy"
    DEVICE_FAULT = "device-fault"

    @property
    def is_signal(self) -> bool:
        """Whether the sanitizer only caught a crash."""
        return self is FindingKind.ACCESS_VIOLATION or self._matches("[A-Z]+")

    @property
    def is_fatal(self) -> bool:
        """Whether a sanitizer ends the process at this report."""
        return self.is_signal or self._matches(_FATAL)

    @property
    def sets_exit_code(self) -> bool:
        """Whether the exit code then says nothing about the test. UBSan leaves it alone."""
        return self.is_fatal or self._matches(_FAILS_AT_EXIT)

    @property
    def is_race(self) -> bool:
        """Whether the report has two sides, of which either may be seen first."""
        return self._matches("(data-race|lock-order).*")

    @property
    def is_bad_release(self) -> bool:
        return self in (FindingKind.DOUBLE_FREE, FindingKind.BAD_FREE) or self._matches(".*-mismatch")

    @property
    def is_growth(self) -> bool:
        """Whether something piles up while the program runs."""
        return self in (FindingKind.GROWTH, FindingKind.DESCRIPTOR_LEAK, FindingKind.THREAD_LEAK)

    @property
    def is_from_leak_check(self) -> bool:
        """Whether only a leak check finds it, so that nothing is printed at the moment that it happens."""
        return self.is_growth or self in (
            FindingKind.LEAK,
            FindingKind.REFERENCE_LEAK,
            FindingKind.REFERENCE_OVER_RELEASE,
        )

    def _matches(self, pattern: str) -> bool:
        return re.fullmatch(pattern, self) is not None


class SetAsideKind(OpenEnum):
    """Why evidence does not count against the code. docs/engine.md and docs/error-paths.md explain each."""

    SUPPRESSED = "suppressed"
    RUNTIME_WARNING = "runtime-warning"
    OUTSIDE_PROJECT = "outside-project"
    INTERPRETER = "interpreter"
    CUDA_API_ERROR = "cuda-api-error"
    AFTER_DEVICE_ERROR = "after-device-error"

    EXPECTED_DEATH = "expected-death"
    EXPECTED_EXIT = "expected-exit"
    GENERATOR_LEAK = "generator-leak"
    FLAKY = "flaky"
    REMEDIED = "remedied"
    LIBRARY_SET_UP = "library-set-up"
    STACK_SCAN = "stack-scan"

    # Seen only in a run that sanrig arranged differently from the project
    OTHER_RUN = "other-run"
    CLASH = "clash"
    SHARED_PROCESS = "shared-process"
    ORDER_DEPENDENT = "order-dependent"
    OUT_OF_MEMORY = "out-of-memory"
    NO_TEST_SELECTED = "no-test-selected"
    NOT_SELECTED = "not-selected"
    FAILED_WHEN_REPEATED = "failed-when-repeated"
    STAND_INS = "stand-ins"

    # Leaks under Python
    ONE_TIME_ALLOCATION = "one-time-allocation"
    LIBRARY_ALLOCATION = "library-allocation"
    DID_NOT_LEAK_AGAIN = "did-not-leak-again"
    SAME_DRIFT = "same-drift"

    # --fail-allocations
    REFUSAL_FAILED_TEST = "refusal-failed-test"
    REFUSAL_TRIPPED_TEST = "refusal-tripped-test"
    REFUSAL_ABORT = "refusal-abort"
    REFUSAL_OUTSIDE_PROJECT = "refusal-outside-project"

    # --delay-threads
    FAILED_WHEN_DELAYED = "failed-when-delayed"


class StackKind(Enum):
    """What a stack shows. The value is its title, unless the checker gave it one."""

    OTHER = ""  # nothing treats it specially
    ALLOCATED = "allocated at"
    FREED = "freed at"
    VARIABLE = "declared in"  # the function that holds a misused local variable
    ORIGIN = "Uninitialized value was created by"
    REPORTED = "reported at"  # UBSan's own note of the line, which has no callers
    PYTHON = "called from Python"
    DELAYED = "delayed at"

    # Reference counts
    TAKEN_AT = "taken at"  # a reference that was never given back
    RELEASED_AT = "released at"
    RETURNED_BY = "returned by"
    TAKEN_BY = "taken by"
    RELEASED_BY = "released by"
    DEALLOCATOR = "deallocator"
    HISTORY = "history"  # only for the reader

    @property
    def is_function_entry(self) -> bool:
        """Whether its one address is the start of a function."""
        return self in (StackKind.RETURNED_BY, StackKind.TAKEN_BY, StackKind.RELEASED_BY, StackKind.DEALLOCATOR)
