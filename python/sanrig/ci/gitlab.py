"""A GitLab pipeline. It sets nothing global, so another file can include it."""

import re
from typing import Any

from sanrig.ci.plan import PipelineJob, PipelinePlan
from sanrig.ci.scripts import CACHE, PARTS, REPORT, WHEELS, Scripts
from sanrig.core.errors import ExitCode

RUNNERS = {"windows": "saas-windows-medium-amd64", "macos": "saas-macos-medium-m1"}
_VERDICTS = (ExitCode.TEST_FAILED, ExitCode.FINDING, ExitCode.CANNOT_VOUCH)

Yaml = dict[str, Any]


def pipeline(plan: PipelinePlan) -> Yaml:
    shared = {"variables": {"GIT_SUBMODULE_STRATEGY": "recursive"}, "rules": [{"if": _condition(plan)}]}
    return {
        ".sanrig": shared,
        **{f"sanrig-build-{job.name}": _build(plan, job) for job in plan.jobs},
        **{f"sanrig-test-{job.name}": _test(plan, job) for job in plan.tested},
        "sanrig-merge": _merge(plan),
    }


def _condition(plan: PipelinePlan) -> str:
    branches = "|".join(re.sub(r"[./]", r"\\\g<0>", name).replace("*", ".*") for name in plan.branches)
    sources = (f'$CI_PIPELINE_SOURCE == "{name}"' for name in ("merge_request_event", "web"))
    return " || ".join([*sources, f"$CI_COMMIT_BRANCH =~ /^({branches})$/"])


def _build(plan: PipelinePlan, job: PipelineJob) -> Yaml:
    scripts = Scripts(plan, job)
    paths = [*([scripts.archive] if job.partitions else []), *([WHEELS] if job.wheel else [])]
    job_values = _job("build", scripts, scripts.build())
    job_values["cache"] = {"key": f"sanrig-ccache-{job.name}", "paths": [CACHE]}
    if paths:
        job_values["artifacts"] = {"paths": paths} if job.wheel else {"paths": paths, "expire_in": "3 days"}
    return job_values


def _test(plan: PipelinePlan, job: PipelineJob) -> Yaml:
    """Return a test job. A partition may fail or be empty: the merge gives the verdict."""
    scripts = Scripts(plan, job)
    return _job("test", scripts, scripts.test("CI_NODE_INDEX")) | {
        "needs": [f"sanrig-build-{job.name}"],
        **({"parallel": job.partitions} if job.partitions > 1 else {}),
        "allow_failure": {"exit_codes": [int(code) for code in _VERDICTS]},
        "artifacts": {"when": "always", "paths": [PARTS], "expire_in": "3 days"},
    }


def _merge(plan: PipelinePlan) -> Yaml:
    """Return the merge job. It waits by its stage and not by `needs`, which takes at most 50 jobs."""
    scripts = Scripts(plan, plan.merger)
    return _job(".post", scripts, scripts.merge()) | {
        "rules": [{"if": _condition(plan), "when": "always"}],
        "dependencies": [f"sanrig-test-{job.name}" for job in plan.tested],
        "artifacts": {"when": "always", "paths": [REPORT], "reports": {"junit": f"{REPORT}/junit.xml"}},
    }


def _job(stage: str, scripts: Scripts, lines: list[str]) -> Yaml:
    job = scripts.job
    runner = job.runner or RUNNERS.get(job.platform)
    return {
        "extends": ".sanrig",
        "stage": stage,
        **({"image": job.image or f"python:{scripts.plan.python}"} if job.platform == "linux" else {}),
        **({"tags": [runner]} if runner else {}),
        "before_script": [*scripts.packages(), *scripts.install()],
        "script": lines,
    }
