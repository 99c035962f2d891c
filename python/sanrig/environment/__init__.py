"""The environment that instrumented code runs in, with a reason for each entry."""

from sanrig.environment.run_env import EnvVariable, Launch, RunEnv
from sanrig.environment.setup import bare_environment, environment_for

__all__ = ["EnvVariable", "Launch", "RunEnv", "bare_environment", "environment_for"]
