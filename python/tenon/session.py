"""Running a model."""

import os
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tenon import _native
from tenon._native import Error
from tenon.model import DTYPES, Array, ModelSource, ValueInfo, import_model


class ProviderWarning(UserWarning):
    """A provider that was asked for cannot be used, so its nodes run elsewhere."""


class Session:
    """A model that is ready to run. Several threads may run it at once.

    `plugins` names providers and custom operators in order of preference: a bare name such as "cuda" for one that
    ships with tenon, or a library's path. `arena` overrides the default, which is to pool memory except under a
    sanitizer or Valgrind.
    """

    inputs: tuple[ValueInfo, ...]
    outputs: tuple[ValueInfo, ...]
    providers: tuple[str, ...]

    def __init__(
        self, model: ModelSource, plugins: Sequence[str | os.PathLike[str]] = (), *, arena: bool | None = None
    ) -> None:
        if isinstance(plugins, str):
            raise TypeError(f"plugins must be a list; write plugins=[{plugins!r}]")
        imported = import_model(model)
        names = [plugin if isinstance(plugin, str) else os.path.abspath(plugin) for plugin in plugins]
        self._native = _native.Session(imported.graph, names, arena)
        self.inputs = imported.inputs
        self.outputs = imported.outputs
        self.providers = tuple(self._native.providers())
        for reason in self._native.warnings():
            warnings.warn(reason, ProviderWarning, stacklevel=2)

    def run(self, output_names: Sequence[str] | None, feeds: Mapping[str, ArrayLike]) -> list[Array]:
        """Returns the named outputs, or all of them for None. The GIL is released meanwhile."""
        positions = self._positions(output_names)
        if not isinstance(feeds, Mapping):
            raise TypeError(f"feeds must map input names to arrays, but is a {type(feeds).__name__}")
        results = self._native.run([(name, _feed(name, value)) for name, value in feeds.items()])
        return [results[position] for position in positions]

    def _positions(self, names: Sequence[str] | None) -> Sequence[int]:
        if names is None:
            return range(len(self.outputs))
        if isinstance(names, str):
            raise TypeError(f"output_names must be a list or None; write [{names!r}]")
        known = [output.name for output in self.outputs]
        for name in names:
            if name not in known:
                raise Error(f"the model has no output '{name}'; it has {', '.join(map(repr, known))}")
        return [known.index(name) for name in names]


def _feed(name: str, value: ArrayLike) -> Array:
    try:
        array = np.asarray(value, order="C")
    except ValueError as error:
        raise Error(f"input '{name}' is not an array: {error}") from error
    if array.dtype not in DTYPES.values():
        raise Error(f"input '{name}' is {array.dtype}, but tenon has only float32, int32, int64 and bool; convert it")
    return array
