"""The commands as functions."""

import json
import os
import shutil
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from qfuse import _core, _picture
from qfuse._data import Data, list_files
from qfuse._explanation import Difference, Explanation, parse_difference, parse_explanation
from qfuse._files import Model, StrPath, as_file, temporary_folder, write_text, writing
from qfuse._host import Host
from qfuse._images import Pixels, get_figures
from qfuse._report import Report, parse_report

Names = str | Sequence[str]
Paths = StrPath | Sequence[StrPath]
Shapes = Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class Pipeline:
    """The options of the passes, as the C++ driver reads them."""

    target: StrPath
    exact: bool
    keep: list[str]
    ranges: list[StrPath]
    calibrator: str
    quantize: bool = False
    config: StrPath = ""
    exclude: Sequence[str] = ()
    equalize: bool = False
    correct_bias: bool = False
    verify: bool = True
    max_error: float | None = None
    weights: str = ""
    activations: str = ""
    block_size: int = 0
    rounding: str = ""
    moments: Sequence[StrPath] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.block_size < 2**31:
            raise _core.Error(f"a block holds a few weights, such as 32, not {self.block_size}")
        if self.max_error is not None and not 0 <= self.max_error < 1:
            raise _core.Error(
                f"the largest error is a share from 0 to 1, such as 0.05, not {self.max_error}"
            )

    @property
    def files(self) -> list[StrPath]:
        """The files that the pipeline may read."""
        return [*self.ranges, *self.moments, self.config, self.target]


def optimize(
    model: Model,
    output: StrPath,
    *,
    target: StrPath = "generic",
    exact: bool = False,
    keep: Names = (),
    data: Data | None = None,
    ranges: Paths = (),
    calibrator: str = "mse",
    max_error: float | None = None,
    verify: bool = True,
    report: StrPath | None = None,
    progress: bool | None = None,
) -> Report:
    """Repair the ONNX file `model` for `target` and write it to `output`.

    Here and in every other function, a model is a path, bytes or an `onnx.ModelProto`.
    `exact` forbids edits that requantize, and `keep` forbids edits by id or by rule.
    Ranges that the file lacks come from the files `ranges`, or from the samples in `data`
    by way of `calibrator`. Unless `verify` is off, the result is run beside the input, on `data`
    or on generated inputs. The costliest edits are denied until its error is at most
    `max_error`, or the default budget. A progress bar is shown on a terminal,
    or as `progress` says. The returned report is also written to `report` as JSON, or
    as the page of `explain` if that ends in .html or .svg.
    Raises `Error` on bad input.
    """
    pipeline = Pipeline(
        target, exact, _names(keep), _paths(ranges), calibrator, verify=verify, max_error=max_error
    )
    return _write_model(model, output, pipeline, Host(data, progress), report)


def quantize(
    model: Model,
    output: StrPath,
    data: Data | None = None,
    *,
    target: StrPath | None = None,
    weights: Literal["int8", "int4", "fp8"] | None = None,
    activations: Literal["int8", "fp8", "dynamic", "float"] | None = None,
    block_size: int | None = None,
    rounding: Literal["nearest", "awq", "gptq", "awq+gptq"] | None = None,
    moments: Paths = (),
    config: StrPath | None = None,
    calibrator: str = "mse",
    ranges: Paths = (),
    exclude: Names = (),
    keep: Names = (),
    max_error: float | None = None,
    verify: bool = True,
    equalize: bool | None = None,
    correct_bias: bool | None = None,
    encodings: StrPath | None = None,
    encodings_version: str = "1.0.0",
    arch: str = "sm_80",
    input_shapes: Shapes | Sequence[Shapes] | None = None,
    float16: bool = False,
    pixels: Pixels | None = None,
    report: StrPath | None = None,
    progress: bool | None = None,
) -> Report:
    """Quantize the float layers of the ONNX file `model` and write it to `output`.

    `target` is by default "onnxruntime", or "generic" with a config. An `output` that ends in
    .qfx is an engine, with the `arch`, `input_shapes`, `float16` and `pixels` of `compile`.
    `weights` and `activations` are int8 by default. Int4 weights, and any with a `block_size`,
    leave activations in float; FP8 on one side makes FP8 the default on both, and "tensorrt"
    the default target. With samples, `rounding` is "awq+gptq" for int4 and "gptq" for the other
    such formats. `moments` has files from `calibrate`, which add to those samples.
    `config` is an AIMET config file, and `exclude` has names of nodes or glob patterns.
    `equalize` and `correct_bias` are on unless there is a config. The grids are also
    written to `encodings` in AIMET's format. The other options are those of `optimize`.
    """
    is_engine = Path(output).suffix.lower() == ".qfx"
    if is_engine and (encodings or target not in (None, "cuda")):
        raise _core.Error("an engine is for the target cuda, and has no encodings")
    if pixels is not None and not is_engine:
        raise _core.Error("only an engine can take pixels, so the output must end in .qfx")
    runtime = "tensorrt" if "fp8" in (weights, activations) else "onnxruntime"
    pipeline = Pipeline(
        target or ("cuda" if is_engine else "generic" if config else runtime),
        exact=False,
        keep=_names(keep),
        ranges=_paths(ranges),
        calibrator=calibrator,
        quantize=True,
        config=config or "",
        exclude=_names(exclude),
        equalize=not config if equalize is None else equalize,
        correct_bias=not config if correct_bias is None else correct_bias,
        verify=verify,
        max_error=max_error,
        weights=weights or "",
        activations=activations or "",
        block_size=block_size or 0,
        rounding=rounding or "",
        moments=_paths(moments),
    )
    host = Host(data, progress)
    if is_engine:
        return _write_engine(
            model, output, pipeline, host, report, arch, input_shapes, float16, pixels
        )
    return _write_model(model, output, pipeline, host, report, encodings, encodings_version)


def calibrate(
    model: Model,
    output: StrPath,
    data: Data | None = None,
    *,
    ranges: Paths = (),
    progress: bool | None = None,
) -> int:
    """Write the statistics of `model` on `data` to `output`, merged with the files `ranges`.

    An `output` that ends in .safetensors gets the sums that AWQ and GPTQ round by instead.
    Returns the number of samples that the file stands for.
    """
    # Merging into one of the files of statistics loses nothing.
    with (
        as_file(model) as path,
        writing([output], [path, *_list_sources(path, data)]) as (draft,),
        Host(data, progress) as host,
    ):
        return _core.calibrate(path, draft, host, _paths(ranges))


def explain(
    model: Model,
    output: StrPath | None = None,
    *,
    target: StrPath = "generic",
    data: Data | None = None,
    ranges: Paths = (),
    progress: bool | None = None,
) -> Explanation:
    """Predict what the runtime of `target` makes of the ONNX file `model`, and say why.

    `output` is a page (.html), a picture (.svg) or else JSON. The first two also show the
    model as `optimize` would repair it, with `data` or `ranges` if given.
    """
    with (
        as_file(model) as path,
        writing([output], [path, target, *_paths(ranges), *_list_sources(path, data)]) as (draft,),
    ):
        text = _core.explain(path, target, "")
        if output is not None and not _is_picture(output):
            write_text(draft, text + "\n")
        elif output is not None:
            _picture.check_size(parse_explanation(json.loads(text)))
            with temporary_folder() as folder:
                repaired = folder / "repaired.onnx"
                report = optimize(
                    path, repaired, target=target, data=data, ranges=ranges, progress=progress
                )
                write_text(draft, _draw(output, path, repaired, report))
    return parse_explanation(json.loads(text))


def diff(
    a: Model,
    b: Model,
    *,
    target: StrPath = "generic",
    profiles: tuple[StrPath, StrPath] | None = None,
) -> Difference:
    """Compare two ONNX files as `target` would run them, or two trtexec layer files (.json).

    `profiles` are trtexec's timings of the two engines. For a file NAME.graph.json, the default is
    NAME.profile.json.
    """
    with as_file(a) as first, as_file(b) as second:
        text = _core.diff(first, second, target, *(profiles or ("", "")))
    return parse_difference(json.loads(text))


def compile(
    model: Model,
    output: StrPath,
    *,
    arch: str = "sm_80",
    input_shapes: Shapes | Sequence[Shapes] | None = None,
    float16: bool = False,
    pixels: Pixels | None = None,
    tune: bool | StrPath = False,
    exact: bool = False,
    keep: Names = (),
    data: Data | None = None,
    ranges: Paths = (),
    calibrator: str = "mse",
    max_error: float | None = None,
    verify: bool = True,
    report: StrPath | None = None,
    progress: bool | None = None,
) -> Report:
    """Repair the ONNX file `model` and write an engine for `arch` to `output`.

    `input_shapes` fixes dynamic dimensions by input name. With a list of such mappings, the engine
    runs each. `float16` lets layers that are left in float run on half-precision tensor cores.
    With `pixels`, the engine takes uint8 images with the channels last, and normalizes them itself:
    by a name such as "imagenet", as for `Images`, or by a pair of mean and deviation.
    `tune` times the tiles on the GPU, and keeps the winners in the
    given file or else in the user's cache. The other options are those of `optimize`.
    """
    if tune is True:
        tune = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "qfuse/tuning.json")
    pipeline = Pipeline(
        "cuda", exact, _names(keep), _paths(ranges), calibrator, verify=verify, max_error=max_error
    )
    host = Host(data, progress)
    return _write_engine(
        model, output, pipeline, host, report, arch, input_shapes, float16, pixels, tune or ""
    )


def _list_sources(model: StrPath, data: Data | None) -> list[Path]:
    """The files of a model's weights and of its samples."""
    return [*_core.find_external_files(model), *list_files(data)]


def _write_model(
    model: Model,
    output: StrPath,
    pipeline: Pipeline,
    host: Host,
    report: StrPath | None,
    encodings: StrPath | None = None,
    encodings_version: str = "1.0.0",
) -> Report:
    with as_file(model) as path:
        protected = [path, *pipeline.files, *_list_sources(path, host.data)]
        # A repair may take the place of its input, which is no more than another form of it.
        if not pipeline.quantize and Path(output).resolve() == Path(path).resolve():
            protected.remove(path)
        with (
            writing([output, report, encodings or None], protected) as (draft, listing, grids),
            host,
        ):
            text = _core.optimize(path, draft, pipeline, host, grids or "", encodings_version)
            result = parse_report(text)
            if report is not None:
                write_text(
                    listing, _draw(report, path, draft, result) if _is_picture(report) else text
                )
    return result


def _write_engine(
    model: Model,
    output: StrPath,
    pipeline: Pipeline,
    host: Host,
    report: StrPath | None,
    arch: str,
    input_shapes: Shapes | Sequence[Shapes] | None,
    float16: bool,
    pixels: Pixels | None,
    tuning_cache: StrPath = "",
) -> Report:
    if report is not None and _is_picture(report):
        raise _core.Error("the report of an engine is JSON, and no picture")
    plans = [input_shapes] if isinstance(input_shapes, Mapping) else input_shapes or [{}]
    shapes = [{name: list(shape) for name, shape in plan.items()} for plan in plans]
    figures = ([], []) if pixels is None else get_figures(pixels)
    with as_file(model) as path:
        protected = [path, tuning_cache, *pipeline.files, *_list_sources(path, host.data)]
        with writing([output, report], protected) as (draft, listing), host:
            text = _core.compile(
                path,
                draft,
                pipeline,
                host,
                arch,
                _find_ptxas(),
                shapes,
                float16,
                *figures,
                tuning_cache,
            )
            if report is not None:
                write_text(listing, text)
    return parse_report(text)


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _paths(paths: Paths) -> list[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _is_picture(path: StrPath) -> bool:
    return Path(path).suffix.lower() in (".htm", ".html", ".svg")


def _draw(path: StrPath, before: StrPath, after: StrPath, report: Report) -> str:
    """The picture or the page, whichever `path` is named as."""
    sides = {
        "Before": explain(before, target=report.target),
        "After": explain(after, target=report.target),
    }
    note = "After is the file that qfuse writes."
    if report.missing_ranges:
        note += f" With --data, {report.missing_ranges} more of its tensors would be quantized."
    heading = f"{Path(before).name} on {Path(report.target).stem}"
    is_svg = Path(path).suffix.lower() == ".svg"
    return _picture.to_svg(sides) if is_svg else _picture.to_html(heading, sides, note)


def _find_ptxas() -> str:
    """From the path, a CUDA Toolkit or NVIDIA's wheel. Without one, engines hold PTX alone."""
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    wheel = sysconfig.get_path("purelib") + "/nvidia/cu13"
    folders = [*os.get_exec_path(), f"{toolkit}/bin", f"{wheel}/bin"]
    return shutil.which("ptxas", path=os.pathsep.join(folders)) or ""
