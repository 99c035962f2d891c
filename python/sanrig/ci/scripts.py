"""Each job's commands: for bash, or for PowerShell on Windows."""

import re
import shlex

from sanrig.ci.plan import PipelineJob, PipelinePlan
from sanrig.core.frozen import frozen

HOME = ".sanrig-ci"  # hidden, so that no package takes it for a source
CACHE = f"{HOME}/ccache"
PARTS = f"{HOME}/parts"
REPORT = f"{HOME}/report"
WHEELS = f"{HOME}/wheels"
ARCHIVES = f"{HOME}/archives"
_VSWHERE = r'"${env:ProgramFiles(x86)}\Microsoft Visual Studio\Installer\vswhere.exe"'


@frozen
class Scripts:
    plan: PipelinePlan
    job: PipelineJob

    @property
    def is_windows(self) -> bool:
        return self.job.platform == "windows"

    @property
    def archive(self) -> str:
        return f"{ARCHIVES}/{self.job.name}.zip"

    def packages(self) -> list[str]:
        names = " ".join(self.job.packages)
        if not names:
            return []
        if self.job.platform != "linux":
            return [f"choco install -y --no-progress {names}" if self.is_windows else f"brew install {names}"]
        return [
            f"if ! dpkg -s {names} >/dev/null 2>&1; then\n"
            "  sudo=$(command -v sudo || true)\n"
            "  $sudo apt-get update -qq\n"
            f"  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq {names}\n"
            "fi"
        ]

    def install(self) -> list[str]:
        python, folder = ("python", "Scripts") if self.is_windows else ("python3", "bin")
        pip = f"./{HOME}/venv/{folder}/python -m pip install --quiet --disable-pip-version-check"
        return [f"{python} -m venv {HOME}/venv", f"{pip} {self._quote(self.plan.requirement)}"]

    def build(self) -> list[str]:
        outputs = [
            *(["--archive", self.archive] if self.job.partitions else []),
            *(["--wheel-dir", WHEELS] if self.job.wheel else []),
        ]
        return [*self._set_up(), *self._cache(), self._sanrig("build", *self._project(), *outputs)]

    def test(self, variable: str) -> list[str]:
        """Return the commands of a test job. The service puts the partition's number into `variable`."""
        number = "1" if self.job.partitions == 1 else f"${{{'env:' * self.is_windows}{variable}}}"
        share = f'--partition "{number}/{self.job.partitions}" --report-dir "{PARTS}/{self.job.name}-{number}"'
        command = self._sanrig("test", *self._project(), "--archive", self.archive, "--variant", self.job.name)
        return [*self._set_up(), f"{command} {share}"]

    def merge(self) -> list[str]:
        expected = (word for job in self.plan.tested for word in ("--expect", job.name))
        return [self._sanrig("merge", PARTS, "--report-dir", REPORT, *expected)]

    def joined(self, lines: list[str]) -> str:
        """Join commands into one script, which ends at the first that fails."""
        first = "$PSNativeCommandUseErrorActionPreference = $true" if self.is_windows else "set -e"
        return "\n".join([first, *lines, ""])

    def _project(self) -> list[str]:
        """Return the project's options. Test jobs get them too, so that the report's commands build the same."""
        folder = f"./{self.plan.folder}" if self.plan.folder.startswith("-") else self.plan.folder
        return [*filter(None, [folder]), "-p", self.job.profile, *self.job.options]

    def _set_up(self) -> list[str]:
        compiler = [self._quote(self.job.compiler)] if self.job.compiler else []
        if not self.is_windows:
            return [*(f"export CC={name}" for name in compiler), *self.job.setup]
        arch = "x86" if self.job.is_x86 else "amd64"
        return [
            f"$studio = & {_VSWHERE} -latest -products * -property installationPath",
            f'& "$studio/Common7/Tools/Launch-VsDevShell.ps1" -Arch {arch} -HostArch amd64 -SkipAutomaticLocation',
            *(f"$env:CC = '{name}'" for name in filter(None, [self.job.compiler])),
            *self.job.setup,
        ]

    def _cache(self) -> list[str]:
        """Set ccache's folder up. It has to exist even if ccache never runs, or Azure fails to save the cache."""
        if self.is_windows:
            return [f'$env:CCACHE_DIR = "$PWD/{CACHE}"', "$null = New-Item -ItemType Directory -Force $env:CCACHE_DIR"]
        return [f'export CCACHE_DIR="$PWD/{CACHE}"', 'mkdir -p "$CCACHE_DIR"']

    def _sanrig(self, *words: str) -> str:
        return " ".join([f"./{HOME}/venv/{'Scripts' if self.is_windows else 'bin'}/sanrig", *map(self._quote, words)])

    def _quote(self, word: str) -> str:
        """Quote a word. Each $ is quoted separately: GitHub and Azure expand ${{ }} and $( ) before any shell does."""
        if not self.is_windows:
            return "\\$''".join(shlex.quote(part) if part else "" for part in word.split("$")) or "''"
        if re.fullmatch(r"--?[A-Za-z-]+|[\w.][\w./=-]*", word, re.ASCII) and not word[0].isdigit():
            return word
        quoted = "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
        return "(" + quoted.replace("$", "$' + '") + ")" if "$" in word else quoted
