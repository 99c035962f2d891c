"""Shortens mangled and generated function names to what people write."""

import re

_OPERATOR = re.compile(r"operator(\(\)|\s*(?:<<=?|>>=?|<=>|[<>]=?|->\*?))")
# The optimizer's copies of a function, as binutils, LLVM and a C symbol spell them.
_CLONE = re.compile(r" \[clone [^\]]*\]| \(\.\w[\w.]*\)$|\.(?:isra|part|constprop|cold|lto_priv|llvm)\b[\w.]*$")
_CYTHON = re.compile(r"__pyx_(?:fuse_\w*?__pyx_)?(f|pf|pw|gb|lambda_funcdef)_(\d\w+)")


def short_function(name: str) -> str:
    """Shorten a name: `ns::Ring::at` for `int ns::Ring<T>::at(unsigned int) const`."""
    name = re.sub(r"\(anonymous namespace\)::|\[abi:\w+\]", "", _CLONE.sub("", name))
    operators = _OPERATOR.findall(name)
    name, count = _OPERATOR.sub("operator\0", name), 1
    while count:
        name, count = re.subn(r"<[^<>]*>|\([^()]*\)", "", name)
    name = re.sub(r" (?:const|volatile|&&?)(?=$|::| )", "", name)
    name = name.removesuffix("::")  # what is left of Rust's `parse::<T>`
    if "operator " not in name:
        name = name.rpartition(" ")[2] or name  # a template's name starts with its return type
    return name.replace("\0", operators[-1]) if operators else name


def cython_function(name: str) -> str | None:
    """Decode a Cython name: `pkg.mod.Matrix.fill` for `__pyx_pf_3pkg_3mod_6Matrix_2fill`. None for Cython's helpers."""
    if name.startswith("__pyx_pymod_exec_"):
        return "<module>"
    match = _CYTHON.fullmatch(name)
    if not match:
        return None
    scopes, rest = [], match[2]
    # Each scope is its length, its name and an underscore.
    while size := re.match(r"\d+", rest):
        end = size.end() + int(size[0])
        if not rest[end:].startswith("_") or not rest[end + 1 :].strip("_"):
            break
        scopes.append(rest[size.end() : end])
        rest = rest[end + 1 :]
    return ".".join([*scopes, rest.lstrip("0123456789")])
