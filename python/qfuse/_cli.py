"""The `qfuse` command."""

import argparse
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import qfuse
from qfuse import _core
from qfuse._files import read_arrays, temporary_folder, writing
from qfuse._folders import find_samples
from qfuse._images import NORMALIZATIONS, Pixels
from qfuse._report import printable

FINDINGS = 3
"""The exit status of `explain --check` if there are any."""


def _input_shape(text: str) -> tuple[str, list[int]]:
    name, _, shape = text.rpartition("=")
    extents = re.split(r"[xX,]", shape)
    if not name or not all(re.fullmatch(r"\s*[0-9]{1,18}\s*", extent) for extent in extents):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NAME=1x3x224x224")
    return name.strip(), [int(extent) for extent in extents]


def _group_shapes(given: list[tuple[str, list[int]]]) -> list[dict[str, list[int]]]:
    """The Nth plan has each input's Nth shape, or its only one."""
    lists = {name: [shape for other, shape in given if other == name] for name, _ in given}
    count = max(map(len, lists.values()), default=0)
    for name, shapes in lists.items():
        if len(shapes) not in (1, count):
            raise qfuse.Error(f"'{name}' has {len(shapes)} shapes, but needs one or {count}")
    return [{name: shapes[i % len(shapes)] for name, shapes in lists.items()} for i in range(count)]


def _ending_in(*suffixes: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if Path(text).suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"'{text}' must end in {' or '.join(suffixes)}")
        return text

    return check


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in re.split(r"[,\s]+", text.strip("[]() "))]
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form 0.5,0.5,0.5") from None


def _size(text: str) -> list[int]:
    if not re.fullmatch(r"\s*[0-9]{1,9}\s*([xX,]\s*[0-9]{1,9}\s*)?", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form 224 or 480x640")
    return [int(side) for side in re.split(r"[xX,]", text)]


def _share(text: str) -> float:
    text = text.strip().lower()
    try:
        if text.endswith("db"):
            return float(10 ** (-float(text[:-2]) / 20))
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form 0.05, 5% or 26dB") from None


def _figures(args: argparse.Namespace) -> list[Any]:
    return [lists and [x for xs in lists for x in xs] for lists in (args.mean, args.std)]


def _data(args: argparse.Namespace) -> qfuse.Images | None:
    """A folder of images is the general case: other files take none of its options."""
    if args.data is None:
        return None
    # With arrays as the data, a normalization is for the engine alone.
    if getattr(args, "pixels", False) and not find_samples(Path(args.data), False)[1]:
        return qfuse.Images(args.data, args.size, letterbox=args.letterbox)
    mean, std = _figures(args)
    return qfuse.Images(args.data, args.size, mean, std, args.bgr, args.normalize, args.letterbox)


def _pixels(args: argparse.Namespace) -> Pixels | None:
    mean, std = _figures(args)
    if not args.pixels:
        return None
    if args.normalize and not mean and not std:
        mean, std = NORMALIZATIONS[args.normalize]
        return (mean[::-1], std[::-1]) if args.bgr else (mean, std)
    if args.normalize or not mean or not std:
        raise qfuse.Error("--pixels needs either --normalize, or both --mean and --std")
    return mean, std


def _options(args: argparse.Namespace, *own: str) -> dict[str, Any]:
    names = "keep", "ranges", "calibrator", "report", "max_error", "verify", *own
    return {"data": _data(args)} | {name: getattr(args, name) for name in names}


def _print_report(report: qfuse.Report, args: argparse.Namespace) -> None:
    if report.launches:
        print(f"{report}\n\nWrote {args.output}: {len(report.launches)} launches for {args.arch}.")
    else:
        print(f"{report}\n\nWrote {args.output} for the target {report.target}.")


def _optimize(args: argparse.Namespace) -> None:
    report = qfuse.optimize(args.model, args.output, **_options(args, "target", "exact"))
    _print_report(report, args)


def _quantize(args: argparse.Namespace) -> None:
    own = "config", "exclude", "equalize", "correct_bias", "encodings", "encodings_version"
    formats = "weights", "activations", "block_size", "rounding", "moments"
    report = qfuse.quantize(
        args.model,
        args.output,
        **_options(args, "target", "arch", "float16", *own, *formats),
        input_shapes=_group_shapes(args.input_shape),
        pixels=_pixels(args),
    )
    _print_report(report, args)


def _calibrate(args: argparse.Namespace) -> None:
    samples = qfuse.calibrate(args.model, args.output, _data(args), ranges=args.ranges)
    print(f"Wrote {args.output}: the statistics of {samples} samples.")


def _recommend(model: str, target: str, explanation: qfuse.Explanation) -> str | None:
    """The command that changes the model for the better, if one does."""
    causes = {finding.cause for finding in explanation.findings if finding.fix}
    if not causes or Path(model).suffix.lower() == ".json":
        return None
    with temporary_folder() as folder:
        try:
            report = qfuse.optimize(model, folder / "repaired.onnx", target=target, verify=False)
        except qfuse.Error:
            return None
        left = qfuse.explain(folder / "repaired.onnx", target=target).findings
    before, after = (sum(f.instances for f in fs) for fs in (explanation.findings, left))
    if report.missing_ranges:
        return f"qfuse optimize --target {target} --data SAMPLES"
    if after < before or causes - {finding.cause for finding in left}:
        return f"qfuse optimize --target {target}"
    return None


def _explain(args: argparse.Namespace) -> int:
    target = args.target or "generic"
    explanation = qfuse.explain(
        args.model, args.output, target=target, data=_data(args), ranges=args.ranges
    )
    if args.json:
        print(json.dumps(explanation.json))
    else:
        print(explanation)
        if command := _recommend(args.model, target, explanation):
            print(f"\n{command} makes such fixes.")
        if not args.target and Path(args.model).suffix.lower() != ".json":
            print()
            for runtime in "onnxruntime", "tensorrt":
                other = qfuse.explain(args.model, target=runtime)
                warnings = "".join(f"; warning: {f.cause}" for f in other.findings if f.warning)
                print(f"With --target {runtime}: {other.summary}{warnings}")
        if args.output:
            print(f"Wrote {args.output}.")
    return FINDINGS if args.check and explanation.findings else 0


def _diff(args: argparse.Namespace) -> None:
    difference = qfuse.diff(args.a, args.b, target=args.target, profiles=args.profiles)
    print(json.dumps(difference.json) if args.json else difference)


def _compile(args: argparse.Namespace) -> None:
    options = _options(args, "arch", "exact", "float16") | {"tune": args.tuning_cache or args.tune}
    report = qfuse.compile(
        args.model,
        args.output,
        input_shapes=_group_shapes(args.input_shape),
        pixels=_pixels(args),
        **options,
    )
    _print_report(report, args)
    if report.after.float_anchors == report.after.anchors > 0:
        print("No layer is quantized. For int8, run: qfuse quantize --data SAMPLES -o NAME.qfx")


def _run(args: argparse.Namespace) -> None:
    inputs, paths = {}, []
    for given in args.input:
        name, _, path = (
            given.partition("=") if "=" in given and not Path(given).exists() else ("", "", given)
        )
        paths.append(path)
        for key, array in read_arrays(path, name).items():
            if key in inputs:
                raise qfuse.Error("give each input once, as --input NAME=FILE")
            inputs[key] = array
    with writing([args.output, args.profile], [args.engine, *paths]) as (output, profile):
        checks = qfuse.check(args.engine, inputs) if args.check else None
        result = qfuse.run(args.engine, inputs, output, device=args.device, profile=profile)
    print(
        "Ran on the PTX simulator, not on a GPU."
        if result.simulated
        else f"Ran on a GPU: {result.device}."
    )
    for name, array in result.outputs.items():
        print(printable(f"  {name}: {array.dtype} {list(array.shape)}"))
    print(f"Wrote {args.output}.")
    if checks is not None:
        _print_checks(checks)


def _print_checks(launches: list[qfuse.LaunchCheck]) -> None:
    same = sum(not launch.different for launch in launches)
    print(f"{same} of {len(launches)} launches have the simulator's bits.")
    for index, launch in enumerate(launches):
        if launch.different:
            counts = f"{launch.different} of {launch.written} words differ, {launch.wrong} widely"
            print(printable(f"  {index} {launch.kernel} ({launch.label}): {counts}"))
    if wrong := sum(launch.wrong > 0 for launch in launches):
        raise qfuse.Error(f"the GPU and the simulator disagree on {wrong} of the launches")


def _add_data_options(sub: argparse.ArgumentParser) -> None:
    group = sub.add_argument_group("calibration")
    group.add_argument(
        "--data", metavar="D", help="samples: a .npy, a .npz, or a folder of those or of images"
    )
    group.add_argument(
        "--ranges",
        action="extend",
        nargs="+",
        default=[],
        metavar="FILE",
        help="statistics from `qfuse calibrate`, AIMET encodings or a TensorRT cache",
    )
    group.add_argument(
        "--size",
        type=_size,
        metavar="HxW",
        help="resize images to this; by default the model's size",
    )
    for name, figure in ("mean", "mean to subtract from"), ("std", "deviation that divides"):
        group.add_argument(
            f"--{name}",
            type=_numbers,
            action="extend",
            nargs="+",
            metavar="R,G,B",
            help=f"the {figure} pixels from 0 to 1, in place of --normalize",
        )
    group.add_argument(
        "--normalize",
        type=str.lower,
        choices=NORMALIZATIONS,
        help="how a float input wants pixels: by ImageNet's mean and deviation, from 0 to 1, "
        "from -1 to 1, or from 0 to 255",
    )
    group.add_argument(
        "--letterbox", action="store_true", help="pad images with grey instead of cropping them"
    )
    group.add_argument("--bgr", action="store_true", help="give images with blue first")


def _add_recipe_options(sub: argparse.ArgumentParser) -> None:
    group = sub.add_argument_group("recipe")
    group.add_argument(
        "--config", metavar="AIMET.json", help="an AIMET config that says what to quantize, and how"
    )
    group.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="NODE",
        help="leave a node in float; a name, or a pattern such as '*head*'",
    )
    for name, summary in [
        ("equalize", "even out channels between layers"),
        ("correct-bias", "cancel the mean error of rounded weights"),
    ]:
        group.add_argument(
            f"--{name}",
            action=argparse.BooleanOptionalAction,
            help=f"{summary}; on unless there is a config",
        )
    group.add_argument("--encodings", metavar="FILE", help="write the grids in AIMET's format")
    group.add_argument(
        "--encodings-version",
        default="1.0.0",
        choices=["0.6.1", "1.0.0", "2.0.0"],
        help="the version of AIMET's format; by default 1.0.0",
    )


def _add_format_options(sub: argparse.ArgumentParser) -> None:
    group = sub.add_argument_group("formats")
    group.add_argument(
        "--weights",
        type=str.lower,
        choices=["int8", "int4", "fp8"],
        help="the format of weights; by default int8",
    )
    group.add_argument(
        "--activations",
        type=str.lower,
        choices=["int8", "fp8", "dynamic", "float"],
        help="the format of each layer's input; by default that of the weights, "
        "or float with int4 or --block-size",
    )
    group.add_argument(
        "--block-size",
        type=int,
        metavar="N",
        help="how many weights share a scale; by default the target's for int4, "
        "and a channel for int8",
    )
    group.add_argument(
        "--rounding",
        type=str.lower,
        choices=["nearest", "awq", "gptq", "awq+gptq"],
        help="how to round weights, unless weights and activations are both int8; "
        "with --data the default is awq+gptq for int4, and else gptq",
    )
    group.add_argument(
        "--moments",
        action="extend",
        nargs="+",
        default=[],
        metavar="FILE",
        help="statistics for AWQ and GPTQ from `qfuse calibrate -o M.safetensors`; "
        "those of --data are added to them",
    )


def _add_engine_options(sub: argparse.ArgumentParser) -> None:
    group = sub.add_argument_group("engine")
    group.add_argument(
        "--arch",
        "--gpu",
        default="sm_80",
        help="sm_75 or later, or a card such as t4, a100, l4, orin or h100; by default sm_80",
    )
    group.add_argument(
        "--float16", action="store_true", help="run float layers on half-precision tensor cores"
    )
    group.add_argument(
        "--pixels",
        action="store_true",
        help="take uint8 images with the channels last, and apply --normalize or --mean and --std",
    )
    group.add_argument(
        "--input-shape",
        type=_input_shape,
        action="append",
        default=[],
        metavar="NAME=1x3x224x224",
        help="fix an input's dynamic dimensions; repeat it for an engine with several shapes",
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="qfuse", description=qfuse.__doc__)
    parser.add_argument("--version", action="version", version=f"qfuse {qfuse.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        action: Callable[[argparse.Namespace], int | None], summary: str, output: str, example: str
    ) -> argparse.ArgumentParser:
        name = action.__name__.lstrip("_")
        sub = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"example: qfuse {name} {example}",
            allow_abbrev=False,
        )
        sub.set_defaults(action=action)
        if output:
            sub.add_argument(
                "-o", "--output", required=True, metavar=output, help="the file to write"
            )
        return sub

    optimize = command(_optimize, "repair a Q/DQ model", "OUT.onnx", "qat.onnx -o fast.onnx")
    quantize = command(
        _quantize,
        "quantize a float model",
        "OUT.onnx|M.qfx",
        "float.onnx --data images --normalize imagenet -o int8.onnx",
    )
    calibrate = command(
        _calibrate,
        "collect or merge statistics",
        "S.json",
        "float.onnx --data images --normalize imagenet -o s.json",
    )
    explain = command(
        _explain, "say why a Q/DQ model is slow", "", "qat.onnx --target tensorrt -o why.html"
    )
    explain.add_argument(
        "-o",
        "--output",
        type=_ending_in(".html", ".svg", ".json"),
        metavar="R.html",
        help="write a page or an .svg picture, before and after repair",
    )
    explain.add_argument(
        "--check", action="store_true", help=f"exit with {FINDINGS} if there are findings"
    )
    diff = command(_diff, "compare two models, or two TensorRT engines", "", "qat.onnx ptq.onnx")
    for name in "ab":
        diff.add_argument(name, metavar=name.upper(), help="a model, or trtexec's layer .json")
    diff.add_argument(
        "--profiles", nargs=2, metavar="P.json", help="trtexec's timing profiles of A and B"
    )
    for sub in explain, diff:
        sub.add_argument("--json", action="store_true", help="print one JSON object")

    compile = command(_compile, "repair and compile a Q/DQ model", "M.qfx", "qat.onnx -o net.qfx")
    compile.add_argument(
        "--tune", action="store_true", help="choose each kernel's tile by timing it on the GPU"
    )
    compile.add_argument(
        "--tuning-cache", metavar="FILE", help="like --tune, and keep the fastest tiles in FILE"
    )
    for sub in quantize, compile:
        _add_engine_options(sub)

    for sub in optimize, quantize, calibrate, explain, compile:
        sub.add_argument("model", metavar="MODEL.onnx", help="the model to read")
        _add_data_options(sub)
    for sub in optimize, compile:
        sub.add_argument("--exact", action="store_true", help="make no edit that requantizes")
    for sub in optimize, quantize, explain, diff:
        usual = "generic"
        if sub is quantize:
            usual = "onnxruntime, tensorrt for fp8, or generic with --config"
        sub.add_argument(
            "--target",
            default=None if sub in (quantize, explain) else "generic",
            help="generic, onnxruntime, onnxruntime-vnni, onnxruntime-no-vnni, "
            "onnxruntime-arm, openvino, tensorrt, tensorrt-fp16, cuda, or a target's file; "
            f"by default {usual}",
        )
    for sub in optimize, quantize, compile:
        sub.add_argument(
            "--max-error",
            type=_share,
            metavar="E",
            help="the largest relative error of any output, as 0.05, 5%% or 26dB; "
            "by default 10%%, or 30%% for int4 and fp8",
        )
        sub.add_argument(
            "--no-verify",
            dest="verify",
            action="store_false",
            help="do not run the result to measure its error",
        )
        sub.add_argument(
            "--calibrator",
            default="mse",
            metavar="NAME",
            help="how to choose ranges: mse (the default), max, percentile, percentile:99.9, "
            "entropy or tf_enhanced",
        )
        sub.add_argument(
            "--keep",
            action="append",
            default=[],
            metavar="ID",
            help="forbid an edit by its id in the report, or a rule by its name",
        )
        pictures = () if sub is compile else (".html", ".svg")
        sub.add_argument(
            "--report",
            type=_ending_in(".json", *pictures),
            metavar="R.json",
            help="list every edit and refusal" + ", or draw them as .html or .svg" * bool(pictures),
        )
    _add_format_options(quantize)
    _add_recipe_options(quantize)

    run = command(_run, "run an engine", "Y.npz", "net.qfx --input x.npy -o y.npz")
    run.add_argument("engine", metavar="M.qfx", help="the engine to run")
    run.add_argument(
        "--input",
        action="append",
        required=True,
        metavar="X.npy",
        help="an array, NAME=X.npy for each of several, or one .npz",
    )
    run.add_argument(
        "--device",
        choices=["auto", "gpu", "sim"],
        default="auto",
        help="where to run; auto, the default, takes the simulator if there is no GPU",
    )
    run.add_argument("--profile", metavar="P.json", help="write what each launch cost")
    run.add_argument(
        "--check", action="store_true", help="compare the GPU with the simulator, launch by launch"
    )
    return parser


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Without `argv` this is the whole program, and takes over its signals and its log."""
    if argv is None:
        _core.stop_on_signals()
        logging.getLogger("qfuse").addHandler(_Notes())
        logging.getLogger("qfuse").setLevel(logging.INFO)
    args = _parser().parse_args(argv)
    try:
        return int(args.action(args) or 0)
    except qfuse.Error as error:
        print(f"qfuse: error: {printable(str(error))}", file=sys.stderr)
        return 1
    except MemoryError:
        print("qfuse: error: out of memory", file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python must not flush the rest.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
