"""An Azure Pipelines file."""

import shlex
from typing import Any

from sanrig.ci.plan import PipelineJob, PipelinePlan
from sanrig.ci.scripts import ARCHIVES, CACHE, PARTS, REPORT, WHEELS, Scripts

IMAGES = {"linux": "ubuntu-24.04", "windows": "windows-2022", "macos": "macOS-15"}
_CONTAINER = "sanrig-job"
_UNLESS_CANCELLED = "not(canceled())"

Yaml = dict[str, Any]


def pipeline(plan: PipelinePlan) -> Yaml:
    jobs = [*(_build(plan, job) for job in plan.jobs), *(_test(plan, job) for job in plan.tested), _merge(plan)]
    return {"trigger": list(plan.branches), "jobs": jobs}


def _id(stage: str, job: PipelineJob) -> str:
    return f"{stage}_{job.name}".replace("-", "_")


def _build(plan: PipelinePlan, job: PipelineJob) -> Yaml:
    scripts, key = Scripts(plan, job), f'sanrig | ccache | "{job.name}"'
    return {"job": _id("build", job)} | _job(
        scripts,
        _task("Cache@2", key=f'{key} | "$(Build.SourceVersion)"', restoreKeys=key, path=CACHE),
        _run("Build", scripts, scripts.build()),
        *([_publish(f"sanrig-build-{job.name}", ARCHIVES)] if job.partitions else []),
        *([_publish(f"wheel-and-symbols-{job.name}", WHEELS)] if job.wheel else []),
    )


def _test(plan: PipelinePlan, job: PipelineJob) -> Yaml:
    """Return a test job. A partition may fail or be empty: the merge gives the verdict."""
    scripts = Scripts(plan, job)
    return {
        "job": _id("test", job),
        "dependsOn": _id("build", job),
        **({"strategy": {"parallel": str(job.partitions)}} if job.partitions > 1 else {}),
    } | _job(
        scripts,
        _download(f"sanrig-build-{job.name}", ARCHIVES),
        _run("Test", scripts, scripts.test("SYSTEM_JOBPOSITIONINPHASE")) | {"continueOnError": "true"},
        _publish("sanrig-parts", PARTS),
    )


def _merge(plan: PipelinePlan) -> Yaml:
    scripts = Scripts(plan, plan.merger)
    results = _task(
        "PublishTestResults@2", testResultsFormat="JUnit", testResultsFiles="junit.xml", searchFolder=REPORT
    )
    return {
        "job": "merge",
        "dependsOn": [_id("test", job) for job in plan.tested],
        "condition": _UNLESS_CANCELLED,
    } | _job(
        scripts,
        _download("sanrig-parts", PARTS),
        _run("Merge", scripts, scripts.merge()) | {"condition": _UNLESS_CANCELLED},
        *(step | {"condition": _UNLESS_CANCELLED} for step in (results, _publish("sanrig-report", REPORT))),
    )


def _job(scripts: Scripts, *steps: Yaml) -> Yaml:
    job = scripts.job
    return {
        "pool": {"name": job.runner} if job.runner else {"vmImage": IMAGES[job.platform]},
        **({"container": {"image": job.image, "options": f"--name {_CONTAINER}"}} if job.image else {}),
        "steps": [
            {"checkout": "self", "submodules": "recursive"},
            *([_packages(scripts)] if job.packages else []),
            *([] if job.image else [_task("UsePythonVersion@0", versionSpec=scripts.plan.python)]),
            _run("Install sanrig", scripts, scripts.install()),
            *steps,
        ],
    }


def _packages(scripts: Scripts) -> Yaml:
    """Return the step that installs packages. In a container it needs root, and images rarely have sudo."""
    if not scripts.job.image:
        return _run("Install packages", scripts, scripts.packages())
    as_root = f"docker exec -u 0 {_CONTAINER} bash -c {shlex.quote(scripts.joined(scripts.packages()))}"
    return _run("Install packages", scripts, [as_root]) | {"target": "host"}


def _run(name: str, scripts: Scripts, lines: list[str]) -> Yaml:
    return {"pwsh" if scripts.is_windows else "bash": scripts.joined(lines), "displayName": name}


def _task(name: str, **inputs: str) -> Yaml:
    return {"task": name, "inputs": inputs}


def _publish(name: str, folder: str) -> Yaml:
    """Return a step that publishes a build artifact, which unlike a pipeline artifact takes files from several jobs.

    It also takes them from a job that is run again.
    """
    return _task("PublishBuildArtifacts@1", ArtifactName=name, PathtoPublish=folder)


def _download(name: str, folder: str) -> Yaml:
    return _task("DownloadPipelineArtifact@2", artifactName=name, targetPath=f"$(Build.SourcesDirectory)/{folder}")
