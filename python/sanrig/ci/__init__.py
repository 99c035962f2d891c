"""Pipelines for CI services: one plan of jobs and scripts, and one file for each service's format. Pure."""

from collections.abc import Callable
from typing import Any, NamedTuple

import yaml

from sanrig.ci import azure, github, gitlab
from sanrig.ci.plan import PipelinePlan


class Provider(NamedTuple):
    file: str  # from the repository's root
    document: Callable[[PipelinePlan], dict[str, Any]]


PROVIDERS = {
    "github": Provider(".github/workflows/sanrig.yml", github.workflow),
    "gitlab": Provider(".gitlab-ci.yml", gitlab.pipeline),
    "azure": Provider("azure-pipelines.yml", azure.pipeline),
}


def render(provider: str, plan: PipelinePlan) -> str:
    document = PROVIDERS[provider].document(plan)
    return "\n".join(
        yaml.dump({key: value}, Dumper=_Dumper, sort_keys=False, width=1 << 20) for key, value in document.items()
    )


class _Dumper(yaml.SafeDumper):
    """Writes YAML as people do: lists indented, scripts as blocks, and no anchors."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)
