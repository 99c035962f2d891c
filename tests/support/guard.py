"""Checks after every run of sanrig that the user's files are as they were, and that no secret got out.

Each `Project` has a made-up secret in a file that git ignores, and each run has another in its environment.
`Project.start` takes a snapshot of the test's temporary folder, which holds the project, its parent and its `.git`.
`Project.finish` compares it, and searches what the run wrote for the secrets.
"""

import os
import re
import zipfile
from itertools import pairwise
from pathlib import Path

VARIABLE, SECRET = "GUARDED_API_TOKEN", "made-up-7f3a9c41d2"
SECRET_FILE, FILE_SECRET = ".env.guarded", "made-up-in-a-file-58be"
MARKER = ".made-by-sanrig"
_REPORTS = ("report.json", "junit.xml", "findings.sarif", "index.html", "sanrig-coverage.lcov", "sanrig-coverage.xml")
_OWN_FOLDERS = ("logs", "bisect", "sanrig-cache", "sanrig-helpers")
# What a command writes because it was asked to, where no path says so.
_ON_REQUEST = {
    "--save": r"sanrig\.toml|pyproject\.toml",
    "record": r"sanrig-baseline\.toml|sanrig-timings\.json",
    "ci": r"sanrig\.yml|\.gitlab-ci\.yml|azure-pipelines\.yml",
}
_OUTPUT_OPTIONS = ("--archive", "--baseline", "--timings", "--output", "--wheel-dir", "--store", "--out")


class Guard:
    """Watches the projects under `base`. The fixture `guard` makes the one that is `current`."""

    current = None

    def __init__(self, base):
        self._base = base
        self._messages = set()  # files that a test's own programs made for it to read, such as a list of process ids
        ignore = base / "ignored-by-git"
        ignore.write_text(f"{SECRET_FILE}\n")
        setting = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.excludesFile", "GIT_CONFIG_VALUE_0": str(ignore)}
        # A project's own pytest would delete the temporary folders of earlier sessions, slowly, under a sanitizer.
        self.variables = {VARIABLE: SECRET, "PYTEST_DEBUG_TEMPROOT": str(base), **setting}

    def plant(self, project):
        if self._top(project) and not (project / SECRET_FILE).exists():
            (project / SECRET_FILE).write_text(f"DATABASE_PASSWORD={FILE_SECRET}\n")

    def watch(self, project, arguments):
        """Returns the check for after the run. It takes the output, and patterns of the files that may change."""
        top = self._top(project)
        before, own_before = _snapshot(top)

        def check(output, may_change):
            after, own = _snapshot(top)
            changed = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
            changed = {path for path in changed if not any(map(path.is_relative_to, [*own_before, *own]))}
            new_outside = (path for path in changed - before.keys() if not path.is_relative_to(project))
            self._messages.update(path for path in new_outside if ".git" not in path.parent.parts)
            damage = [
                str(path)
                for path in sorted(changed - self._messages)
                if not any(map(path.match, may_change)) and not _was_asked_for(path, project, arguments)
            ]
            remedy = "If the project's own programs are meant to write them, say so with Project.may_change."
            assert not damage, f"The run changed the user's files: {damage[:10]}\n{remedy}\n{output}"
            leaks = [str(path) for path in (*changed, *_shared_files(own)) if _holds_secret(path)]
            assert not leaks, f"The run wrote a secret into {leaks[:10]}"
            assert not _has_secret(output.encode()), f"The run printed a secret:\n{output}"

        return check

    def _top(self, project):
        """None for a project that is not temporary, such as this repository."""
        if self._base not in project.parents:
            return None
        return self._base / project.relative_to(self._base).parts[0]


def _was_asked_for(path, project, arguments):
    if path.match("subprojects/.wraplock"):  # Meson's own
        return True
    if any(word in arguments and re.fullmatch(names, path.name) for word, names in _ON_REQUEST.items()):
        return True
    named = (value for option, value in pairwise(arguments) if option in _OUTPUT_OPTIONS)
    return any(path.is_relative_to((project / value).resolve()) for value in named)


def _snapshot(top):
    """The state of each file of the user's, and the folders that are sanrig's."""
    states, own_folders = {}, []
    for parent, subfolders, names in os.walk(top) if top else ():
        is_built = "state" in subfolders or os.path.basename(parent) in _OWN_FOLDERS
        if MARKER in names and is_built:
            own_folders.append(Path(parent))
            subfolders.clear()
            continue
        is_shared = MARKER in names or any(os.path.exists(os.path.join(parent, name, MARKER)) for name in subfolders)
        for path in (Path(parent, name) for name in (*names, *subfolders)):
            if (is_shared and path.name in (*_REPORTS, MARKER)) or _is_own_ignore_file(path):
                own_folders.append(path)
            elif path.is_symlink():
                states[path] = os.readlink(path)
            elif path.is_file():
                status = path.stat()
                is_object = "/objects/" in parent  # git renews the date of one that it would have written again
                states[path] = (status.st_mode, status.st_size, 0 if is_object else status.st_mtime_ns)
    return states, own_folders


def _is_own_ignore_file(path):
    return path.name == ".gitignore" and path.read_text().startswith(("*\n", "/.gitignore\n"))


def _shared_files(own_folders):
    """All but what is in the build trees, which hold a copy of the sources and never leave the machine."""
    for folder in own_folders:
        if folder.is_file():
            yield folder
        for parent, subfolders, names in os.walk(folder):
            if "state" in subfolders or os.path.basename(parent) in ("sanrig-cache", "sanrig-helpers", "checkout"):
                subfolders.clear()
            else:
                yield from (Path(parent, name) for name in names)


def _holds_secret(path):
    if path.is_symlink() or not path.is_file() or path.name == SECRET_FILE:
        return False
    if path.suffix in (".zip", ".whl") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return any(_has_secret(archive.read(name)) for name in archive.namelist())
    return _has_secret(path.read_bytes())


def _has_secret(data):
    return SECRET.encode() in data or FILE_SECRET.encode() in data
