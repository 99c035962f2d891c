"""The built-in profiles, and the user's own, which inherit from them."""

import re
from collections.abc import Mapping
from dataclasses import replace

from sanrig.checkers import CHECKERS
from sanrig.core.errors import UsageError, suggest
from sanrig.core.profile import Profile
from sanrig.settings.schema import ProfileSettings

_PROFILES = (
    *(profile for checker in CHECKERS.values() for profile in checker.profiles),
    Profile("debug", optimize="0", build_type="Debug"),
    Profile("release", optimize="3", harden=True, build_type="Release"),
)
BUILT_IN = {profile.name: profile for profile in _PROFILES}


def resolve_profile(name: str, custom: Mapping[str, ProfileSettings]) -> Profile:
    profile = _resolve(_canonical(name), {_canonical(key): value for key, value in custom.items()}, ())
    if not re.fullmatch(r"\w[\w.+-]*", profile.name):
        raise UsageError(
            f"'{name}' is not a valid profile name.", "Use letters, digits and hyphens: it names a folder too."
        )
    if "thread" in profile.sanitizers and profile.finds_leaks:
        message = f"Profile '{name}' combines the thread sanitizer with the address or leak sanitizer."
        raise UsageError(message, "They cannot share a process. Use two profiles.")
    if "memory" in profile.sanitizers and ("thread" in profile.sanitizers or profile.finds_leaks):
        message = f"Profile '{name}' combines the memory sanitizer with the address, leak or thread sanitizer."
        raise UsageError(message, "They cannot share a process. Use two profiles.")
    if profile.tool and profile.sanitizers:
        message = f"Profile '{name}' combines {profile.tool} with the {profile.sanitizers[0]} sanitizer."
        raise UsageError(message, "They cannot share a process. Use two profiles.")
    return profile


def refuse_unchecked_by_accident(profile: Profile, custom: Mapping[str, ProfileSettings]) -> None:
    """Refuse to test with a profile that has no checker only because it inherits nothing."""
    tables, name = {_canonical(key): value for key, value in custom.items()}, profile.name
    while not profile.checkers and name not in BUILT_IN and tables[name].sanitizers is None:
        parent = _canonical(tables[name].inherits or name)
        if parent == name:
            hint = f'Add inherits = "asan" to [profile.{name}]. To run the tests unchecked, add sanitizers = [].'
            raise UsageError(f"Profile '{profile.name}' has no sanitizer, so it could find no bug.", hint)
        name = parent


def _canonical(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _resolve(name: str, custom: Mapping[str, ProfileSettings], heirs: tuple[str, ...]) -> Profile:
    if name in heirs:
        raise UsageError(f"Profiles inherit in a circle: {' -> '.join((*heirs, name))}.", "Remove one 'inherits'.")
    if name not in custom:
        if name not in BUILT_IN:
            raise UsageError(f"There is no profile '{name}'.", suggest(name, {*BUILT_IN, *custom}))
        return BUILT_IN[name]
    own = custom[name]
    parent = _canonical(own.inherits or name)
    if parent == name:  # a table named after a built-in profile adjusts it
        return _extend(BUILT_IN.get(name, Profile(name)), name, own)
    return _extend(_resolve(parent, custom, (*heirs, name)), name, own)


def _extend(base: Profile, name: str, own: ProfileSettings) -> Profile:
    sanitizers = base.sanitizers if own.sanitizers is None else own.sanitizers
    return replace(
        base,
        name=name,
        # The address sanitizer has the leak sanitizer built in.
        sanitizers=tuple(sorted({s for s in sanitizers if s != "leak" or "address" not in sanitizers})),
        optimize=own.optimize or base.optimize,
        harden=base.harden if own.harden is None else own.harden,
        cxx_library=own.cxx_library or base.cxx_library,
        build_type=own.build_type or base.build_type,
        compile_flags=base.compile_flags + own.compile_flags,
        link_flags=base.link_flags + own.link_flags,
        defines=base.defines | own.defines,
        env=base.env | own.env,
    )
