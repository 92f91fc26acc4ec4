"""The commands of the command line, as functions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TypeAlias

from . import _native
from ._data import Arrays, Batch, Data, opened
from ._files import Model, Path, load
from ._flags import Flag, arguments, documented, in_keywords
from ._native import Graph
from ._progress import Progress, shown
from ._report import Comparison, Report

Metric: TypeAlias = Callable[[Graph], float]


@documented("compress")
def compress(
    model: Model,
    data: Data | None = None,
    *,
    validate: Data | None = None,
    metric: Metric | None = None,
    progress: Progress | None = None,
    **flags: Flag,
) -> Graph:
    """Prunes and quantizes in one run. The result's `report` shows the model before and after.

    `data` and `validate` are each a path, a dict of arrays, one array, or an iterable of batches.
    `metric(graph)` gives the score, more being better, whose drop `max_drop` limits.
    `progress(stage, done, total, note)` takes the place of the progress line.
    """
    return _rewritten("compress", model, flags, {"data": data, "validate": validate}, metric, progress)


@documented("optimize")
def optimize(model: Model, inputs: Path | Batch | None = None, **flags: Flag) -> Graph:
    """Makes only exact rewrites, and checks on `inputs`, or on made-up ones, that the outputs stay equal."""
    return _rewritten("optimize", model, flags, {"inputs": inputs})


@documented("prune")
def prune(
    model: Model,
    data: Data | None = None,
    *,
    validate: Data | None = None,
    progress: Progress | None = None,
    **flags: Flag,
) -> Graph:
    """Zeroes the smallest weights or removes channels, at once or with `epochs`. See also `compress`."""
    return _rewritten("prune", model, flags, {"data": data, "validate": validate}, progress=progress)


@documented("quantize")
def quantize(
    model: Model,
    data: Data,
    *,
    validate: Data | None = None,
    metric: Metric | None = None,
    progress: Progress | None = None,
    **flags: Flag,
) -> Graph:
    """Optimizes, calibrates, and returns a model that computes in integers. See also `compress`."""
    return _rewritten("quantize", model, flags, {"data": data, "validate": validate}, metric, progress)


@documented("rewrite")
def rewrite(model: Model, *passes: str, **flags: Flag) -> Graph:
    """Applies single passes in order.

    They are "simplify", "train-mode", "insert-masks", "remove-channels", "fold-batch-norms",
    "insert-fake-quant" and "finalize".
    """
    return _graph_of(
        _call("rewrite", [model], flags, {}, ["--out=result", *(f"--pass={name}" for name in passes)])
    )


@documented("run")
def run(model: Model, inputs: Path | Batch, **flags: Flag) -> Arrays:
    """Runs a model once, and returns its outputs by name. An `Interpreter` is faster for many runs."""
    return _call("run", [model], flags, {"inputs": inputs}, ["--out=result"])["arrays"]


@documented("compare")
def compare(a: Model, b: Model, inputs: Path | Batch | None = None, **flags: Flag) -> Comparison:
    """Runs two models on `inputs`, or on seeded random ones, and tells where they part."""
    outcome = _call("compare", [a, b], flags, {"inputs": inputs})
    return Comparison._parse(outcome["json"], outcome["text"])


@documented("eval")
def evaluate(model: Model, data: Data, *, progress: Progress | None = None, **flags: Flag) -> Report:
    """Measures a classifier on labelled data. The report has `top1`, in percent, and `samples`."""
    return _report_of(_call("eval", [model], flags, {"data": data}, progress=progress))


@documented("inspect")
def inspect(model: Model, **flags: Flag) -> Report:
    """A model's inputs, outputs, ops, size and weights."""
    return _report_of(_call("inspect", [model], flags, {}))


def _rewritten(
    command: str,
    model: Model,
    flags: Mapping[str, Flag],
    data: Mapping[str, Data | None],
    metric: Metric | None = None,
    progress: Progress | None = None,
) -> Graph:
    return _graph_of(_call(command, [model], flags, data, ["--out=result"], metric, progress))


def _graph_of(outcome: "_native.Outcome") -> Graph:
    return outcome["graph"]._with_report(_report_of(outcome))


def _report_of(outcome: "_native.Outcome") -> Report:
    return Report._parse(outcome["json"], outcome["text"])


def _call(
    command: str,
    models: Sequence[Model],
    flags: Mapping[str, Flag],
    data: Mapping[str, Data | None],
    more: Sequence[str] = (),
    metric: Metric | None = None,
    progress: Progress | None = None,
) -> "_native.Outcome":
    """Runs a command line in which made-up paths stand for the models and the data."""
    given = {flag: source for flag, source in data.items() if source is not None}
    graphs = dict(zip(["model", "other"], map(load, models), strict=False))
    args = [command, *graphs, *arguments(command, flags), *(f"--{flag}=<{flag}>" for flag in given), *more]
    with in_keywords(command), ExitStack() as stack:
        # Before the batches are read, which may take long.
        request = _native.Request(args)
        sources = {
            f"<{flag}>": stack.enter_context(opened(source, graphs["model"], one_batch=flag == "inputs"))
            for flag, source in given.items()
        }
        return request.run(graphs, sources, metric, stack.enter_context(shown(progress, "--quiet" in args)))
