"""A GitHub Actions workflow."""

from typing import Any

from sanrig.ci.plan import PipelineJob, PipelinePlan
from sanrig.ci.scripts import ARCHIVES, CACHE, PARTS, REPORT, WHEELS, Scripts

RUNNERS = {"linux": "ubuntu-24.04", "windows": "windows-2022", "macos": "macos-15"}
_UNLESS_CANCELLED = "${{ !cancelled() }}"

Yaml = dict[str, Any]


def workflow(plan: PipelinePlan) -> Yaml:
    jobs = {f"build-{job.name}": _build(plan, job) for job in plan.jobs}
    jobs |= {f"test-{job.name}": _test(plan, job) for job in plan.tested}
    return {
        "name": "sanrig",
        "on": {"push": {"branches": list(plan.branches)}, "pull_request": {}, "workflow_dispatch": {}},
        "permissions": {"contents": "read"},
        "jobs": jobs | {"merge": _merge(plan)},
    }


def _build(plan: PipelinePlan, job: PipelineJob) -> Yaml:
    scripts, key = Scripts(plan, job), f"sanrig-ccache-{job.name}--"
    cache = {"path": CACHE, "key": key + "${{ github.sha }}", "restore-keys": key}
    return _job(
        scripts,
        {"uses": "actions/cache@v5", "with": cache},
        _run("Build", scripts, scripts.build()),
        *([_upload(f"sanrig-build-{job.name}", scripts.archive, days=3)] if job.partitions else []),
        *([_upload(f"wheel-and-symbols-{job.name}", WHEELS)] if job.wheel else []),
    )


def _test(plan: PipelinePlan, job: PipelineJob) -> Yaml:
    """Return a test job. A partition may fail or be empty: the merge gives the verdict."""
    scripts, number = Scripts(plan, job), "${{ matrix.partition }}"
    return {
        "needs": f"build-{job.name}",
        "strategy": {"fail-fast": False, "matrix": {"partition": list(range(1, job.partitions + 1))}},
    } | _job(
        scripts,
        {"uses": "actions/download-artifact@v7", "with": {"name": f"sanrig-build-{job.name}", "path": ARCHIVES}},
        _run("Test", scripts, scripts.test("PARTITION")) | {"env": {"PARTITION": number}, "continue-on-error": True},
        _upload(f"sanrig-part-{job.name}-{number}", PARTS, days=3),
    )


def _merge(plan: PipelinePlan) -> Yaml:
    scripts = Scripts(plan, plan.merger)
    sarif = {"sarif_file": f"{REPORT}/findings.sarif", "category": "sanrig"}
    scanning = {"uses": "github/codeql-action/upload-sarif@v4", "with": sarif, "if": _UNLESS_CANCELLED}
    return {
        "needs": [f"test-{job.name}" for job in plan.tested],
        "if": _UNLESS_CANCELLED,
        **(
            {"permissions": {"actions": "read", "contents": "read", "security-events": "write"}}
            if plan.code_scanning
            else {}
        ),
    } | _job(
        scripts,
        {
            "uses": "actions/download-artifact@v7",
            "with": {"pattern": "sanrig-part-*", "path": PARTS, "merge-multiple": True},
        },
        _run("Merge", scripts, scripts.merge()),
        _upload("sanrig-report", REPORT) | {"if": _UNLESS_CANCELLED},
        # A private repository may lack code scanning, which says nothing about the code.
        *([scanning | {"continue-on-error": True}] if plan.code_scanning else []),
    )


def _job(scripts: Scripts, *steps: Yaml) -> Yaml:
    job = scripts.job
    checkout = {"uses": "actions/checkout@v6", "with": {"submodules": "recursive", "persist-credentials": False}}
    packages = [_run("Install packages", scripts, scripts.packages())] if job.packages else []
    python = {"uses": "actions/setup-python@v6", "with": {"python-version": scripts.plan.python}}
    return {
        "runs-on": job.runner or RUNNERS[job.platform],
        **({"container": job.image} if job.image else {}),
        "steps": [
            *packages,
            checkout,
            *([] if job.image else [python]),
            _run("Install sanrig", scripts, scripts.install()),
            *steps,
        ],
    }


def _run(name: str, scripts: Scripts, lines: list[str]) -> Yaml:
    return {"name": name, "shell": "pwsh" if scripts.is_windows else "bash", "run": scripts.joined(lines)}


def _upload(name: str, path: str, days: int | None = None) -> Yaml:
    values = {"name": name, "path": path, "include-hidden-files": True, "overwrite": True, "if-no-files-found": "error"}
    return {"uses": "actions/upload-artifact@v6", "with": values | ({"retention-days": days} if days else {})}
