"""Names the functions in a build's sources that look like the allocators of pools."""

from contextlib import suppress
from pathlib import Path

from sanrig.build import freshness
from sanrig.build.tree import Tree
from sanrig.checkers import checkers_of
from sanrig.core import files
from sanrig.execute.context import RunContext
from sanrig.findings.sources import SOURCE_LIMIT, Sources

MOST_NAMED = 5
_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inl", ".ipp", ".tcc", ".cu", ".cuh")


def state_hidden_pools(context: RunContext) -> None:
    profile = context.build.profile
    if profile.pools or not any(checker.tracks_heap for checker in checkers_of(profile)):
        return
    if names := likely_pools(context.build.tree, context.finding_builder.sources):
        looks = "looks like a pool" if len(names) == 1 else "look like pools"
        text = f"The blocks from {listed(names)}, which {looks} of the project's own."
        context.unchecked(f"{text} '-p asan --pools' checks them, on Linux.")


def listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def likely_pools(tree: Tree, sources: Sources) -> list[str]:
    """Return the names of likely pool allocators. The sources are read again only after a build changed something."""

    def search() -> list[str]:
        from sanrig.checkers.pools.hints import likely_allocators

        names: set[str] = set()
        for path in {Path(name) for name in freshness.inputs(tree) if name.endswith(_SUFFIXES)}:
            with suppress(OSError):
                if sources.is_own_file(path) and path.stat().st_size <= SOURCE_LIMIT:
                    names.update(likely_allocators(path.read_text("latin-1")))
        return sorted(names)

    key = files.digest(files.signature(tree.state("freshness")))
    return list(files.cached(tree.state("likely-pools"), key, search))
