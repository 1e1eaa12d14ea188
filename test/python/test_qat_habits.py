"""What training code does to a model."""

import copy
import inspect
import io
import threading
from contextlib import nullcontext

import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

import qfuse
from qfuse.torch import calibrate, export, prepare
from torch_harness import Tangle, assert_layers_agree, calibrated, error, images, run_file, train

X = images(0)
ROWS = torch.randn(16, 16, generator=torch.Generator().manual_seed(0))
TOKENS = torch.randn(4, 6, 16, generator=torch.Generator().manual_seed(0))


class Net(nn.Module):
    """Runs `body(self, x)` on four layers of one kind."""

    def __init__(self, body, layer=lambda: nn.Linear(16, 16)):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.b, self.c, self.aux = (layer() for _ in range(4))
        self.relu, self.dropout, self.body = nn.ReLU(), nn.Dropout(0.1), body

    def forward(self, x):
        return self.body(self, x)


def convolution():
    return nn.Conv2d(3, 3, 3, padding=1)


def assert_exports(model, tmp_path, *inputs, **options):
    path = tmp_path / "m.onnx"
    report = export(model, path, inputs, **options)
    assert report.after.float_anchors == 0
    assert_layers_agree(model, path, *inputs)
    return report


def test_an_auxiliary_head_changes_no_other_result():
    def body(net, x):
        x = net.relu(net.a(x))
        aux = net.relu(net.aux(x) * 100) if net.training else None
        return net.c(net.relu(net.b(x))), aux

    model = calibrated(Net(body), ROWS)
    with pytest.warns(
        UserWarning, match=r"linear in module 'aux', at .*habits.py:.* runs in float"
    ):
        y, aux = model.train()(ROWS)
    assert torch.equal(y, model.eval()(ROWS)[0])
    assert error(model.model.train()(ROWS)[1], aux) == 0 and aux.max() > 20


def test_keywords_in_another_order():
    def body(net, x):
        small, large = net.a(x), net.b(x) * 50
        if net.training:
            y = torch.add(other=large, input=small)
            return functional.linear(bias=net.c.bias, weight=net.c.weight, input=y)
        return functional.linear(torch.add(small, large), net.c.weight, net.c.bias)

    model = calibrated(Net(body), ROWS, target="onnxruntime")
    assert any("/add#" in name for name in model.plan.operands)
    assert torch.equal(model.train()(ROWS), model.eval()(ROWS))


def change_a_slice(net, x):
    y = net.a(x)
    y[:, :2].sigmoid_()
    return net.b(y)


def change_through_dropout(net, x):
    y = net.a(x)
    return net.c(net.b(net.dropout(y).relu_()) + y)


def ignore_the_result(net, x):
    y = net.a(x)
    flat = y.flatten(2)
    y.relu_()
    y.add_(net.b(y))
    return net.c(flat.view_as(x))


@pytest.mark.parametrize("target", ["cuda", "onnxruntime"])
@pytest.mark.parametrize("body", [change_a_slice, change_through_dropout, ignore_the_result])
def test_aliases_see_in_place_calls(body, target, tmp_path):
    network = Net(body, convolution).eval()
    model = calibrated(network, X, target=target)
    assert error(network(X), model(X)) < 0.05
    # ONNX Runtime's integer Conv must end in codes, also where a slice of it is then overwritten.
    is_rounded_again = (body, target) == (change_a_slice, "onnxruntime")
    with pytest.warns(match="were not trained") if is_rounded_again else nullcontext():
        export(model, tmp_path / "m.onnx", X)
    limit = 0.02 if is_rounded_again else 0.01
    assert error(model(X), run_file(tmp_path / "m.onnx", X)) < limit


def test_a_loop_of_another_length(tmp_path):
    def body(net, x):
        state = x[:, 0]
        for i in range(1, x.shape[1]):
            state = net.a(state + x[:, i]).tanh()
        return net.b(state)

    network = Net(body).eval()
    model = calibrated(network, TOKENS[:, :3])
    for x in TOKENS, TOKENS[:, :2]:
        assert assert_exports(model, tmp_path, x).after.anchors == x.shape[1]
        assert 0 < error(network(x), model(x)) < 0.1


def test_calls_that_only_tracing_makes(tmp_path):
    def body(net, x):
        x = net.a(x)
        if torch.compiler.is_exporting():
            net.relu(x * 100)
            x = x.t().t() + 0
        return net.c(net.relu(net.b(net.relu(x))))

    assert_exports(calibrated(Net(body), ROWS), tmp_path, ROWS)


def test_threads():
    barrier = None

    def body(net, x):
        for layer in net.a, net.b:
            if barrier:
                barrier.wait(60)
            x = layer(x).relu()
        return net.c(x)

    model, results = calibrated(Net(body), ROWS), []
    wanted, barrier = model(ROWS), threading.Barrier(2)
    threads = [threading.Thread(target=lambda: results.append(model(ROWS))) for _ in range(2)]
    for action in "start", "join":
        for thread in threads:
            getattr(thread, action)()
    assert [torch.equal(wanted, y) for y in results] == [True, True]


def test_a_replica_of_data_parallel(monkeypatch):
    """Copies on the CPU stand for those on other cards."""
    module = inspect.getmodule(nn.parallel.replicate)
    monkeypatch.setattr(module, "_get_device_index", lambda device, _: device)
    monkeypatch.setattr(
        module, "_broadcast_coalesced_reshape", lambda own, *_, **__: [[x.clone() for x in own]]
    )
    model = calibrated(Tangle(), X, learn_ranges=True).eval()
    (replica,) = nn.parallel.replicate(model, [0])
    y = replica(X)
    y.sum().backward()
    assert torch.equal(y, model(X))
    assert model.scales.grad.any() and model.stem.weight.grad.any()


@pytest.mark.parametrize("learn_ranges", [False, True])
@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(reentrant, learn_ranges):
    def body(net, x):
        def block(y):
            return (net.b(y) + y).relu_()

        x = net.a(x).relu()
        side = net.aux(x)
        y = checkpoint(block, x, use_reentrant=reentrant) if net.training else block(x)
        return net.c(y) + side

    model, gradients = calibrated(Net(body), ROWS, learn_ranges=learn_ranges), []
    for training in False, True:
        model.train(training).zero_grad()
        model(ROWS).square().sum().backward()
        gradients.append([p.grad for p in model.parameters() if p.requires_grad])
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


class Detector(Tangle):
    stride = 32

    def loss(self, batch):
        return self.forward(batch["image"]).sum()


def test_the_model_stands_in_for_the_network():
    network = Detector().eval()
    model = calibrated(network, X)
    y = model(X)
    assert not torch.equal(y, network(X))
    assert torch.equal(model.model(X), y) and isinstance(model.model, Detector)
    assert model.loss({"image": X}) == model.model.loss({"image": X}) == y.sum()
    assert not torch.equal(model.stem(X), network.stem(X))
    assert list(inspect.signature(model.forward).parameters) == ["x"]
    model.names = ["cat"]
    assert (model.stride, model.model.names) == (32, ["cat"])

    file = io.BytesIO()
    torch.save(copy.deepcopy(model).half(), file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False).float()
    assert torch.equal(loaded.scales, model.scales)
    assert error(y, loaded(X)) < 0.05 and loaded.loss({"image": X}) == loaded(X).sum()


def test_an_error_leaves_no_pass_running():
    model = calibrated(Tangle(), X)
    for part in model, model.stem:
        with pytest.raises(RuntimeError):
            part(ROWS)
    assert torch._C._len_torch_function_stack() == 0


@pytest.mark.parametrize("spread", [0, 0.01])
def test_a_new_head_learns(spread):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(16, 32).requires_grad_(False), nn.Linear(32, 4))
    nn.init.normal_(network[1].weight, std=spread)
    model, truth = calibrated(network, torch.randn(256, 16)), torch.randn(16, 4) / 8
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for x in torch.randn(200, 32, 16):
        optimizer.zero_grad()
        functional.mse_loss(model(x), x @ truth).backward()
        optimizer.step()
    assert error(x @ truth, model(x)) < 0.05


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "derive",
    [
        nn.utils.weight_norm,
        parametrizations.weight_norm,
        parametrizations.spectral_norm,
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
    ],
)
def test_computed_weights(derive, tmp_path):
    model = calibrated(nn.Sequential(derive(convolution()), nn.ReLU(), convolution()), X)
    before = copy.deepcopy(model.state_dict())
    train(model, X, rate=0.1)
    assert len(model.plan.weights) == 2
    assert any(not torch.equal(x, before[n]) for n, x in model.state_dict().items() if ".0." in n)
    assert_exports(model, tmp_path, X)
    assert len(qfuse.compile(tmp_path / "m.onnx", tmp_path / "m.qfx").launches) <= 3


@pytest.mark.parametrize("context", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_calibrating_as_one_evaluates(context):
    with context():
        model = calibrated(Tangle(), X.clone(), learn_ranges=True)
    assert torch.equal(model.scales, calibrated(Tangle(), X).scales)
    train(model, X)
    assert model.scales.grad.any()


class Attending(nn.Module):
    def __init__(self, **options):
        super().__init__()
        torch.manual_seed(0)
        self.qkv, self.out, self.options = nn.Linear(16, 48), nn.Linear(16, 16), options

    def forward(self, x, mask=None):
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, 4)).permute(2, 0, 3, 1, 4)
        if self.options.get("enable_gqa"):
            k, v = k[:, :2], v[:, :2]
        # As in transformers.
        mask = None if mask is None or mask.all() else mask.bool()[:, None, None]
        y = functional.scaled_dot_product_attention(q, k, v, mask, **self.options)
        return self.out(y.transpose(1, 2).flatten(2))


PADDED = (torch.arange(6) < torch.tensor([[6], [4], [2], [0]])).long()


@pytest.mark.parametrize("options", [{}, {"is_causal": True, "scale": 0.3}, {"enable_gqa": True}])
def test_both_products_of_attention_are_quantized(options, tmp_path):
    network = Attending(**options).eval()
    model = calibrated(network, TOKENS)
    assert error(network(TOKENS), model(TOKENS)) < 0.05
    assert assert_exports(model, tmp_path, TOKENS).after.anchors == 4


@pytest.mark.parametrize("first", [PADDED, torch.ones_like(PADDED)])
def test_code_that_reads_a_mask(first, tmp_path):
    network = Attending().eval()
    model = prepare(network)
    calibrate(model, [(TOKENS, first), (TOKENS, PADDED)])
    assert error(network(TOKENS, PADDED), model(TOKENS, PADDED)) < 0.05
    with pytest.raises(qfuse.Error, match=r"nothing is written.*example with padding"):
        export(model, tmp_path / "m.onnx", (TOKENS, torch.ones_like(PADDED)))
    assert list(tmp_path.iterdir()) == []
    assert assert_exports(model, tmp_path, TOKENS, PADDED).after.anchors == 4


@pytest.mark.parametrize("is_cross", [False, True])
def test_multihead_attention(is_cross, tmp_path):
    def body(net, x):
        other = x.flip(1) * 2 if is_cross else x
        return net.a(x, other, other, need_weights=is_cross)[0]

    network = Net(body, lambda: nn.MultiheadAttention(16, 4, batch_first=True)).eval()
    model = calibrated(network, TOKENS)
    assert error(network(TOKENS), model(TOKENS)) < 0.05
    assert assert_exports(model, tmp_path, TOKENS).after.anchors == 4 + is_cross


def test_an_encoder_layer_takes_no_fast_path(tmp_path):
    model = calibrated(nn.TransformerEncoderLayer(16, 4, 32, batch_first=True).eval(), TOKENS)
    assert assert_exports(model, tmp_path, TOKENS).after.anchors == 6


def test_labels_land_in_no_optional_parameter():
    wanted, classes = calibrated(Attending(), TOKENS).scales, torch.tensor([0, 1, 1, 0])
    for batch in (TOKENS, classes), {"x": TOKENS, "labels": classes}:
        assert torch.equal(calibrated(Attending(), batch).scales, wanted)
    with pytest.raises(qfuse.Error, match=r"may be labels, or meant for .* 'mask'"):
        calibrate(prepare(Attending()), [(TOKENS, TOKENS)])


def test_weights_as_plain_parameters(tmp_path):
    def body(net, x):
        return net.c.weight @ torch.addmm(net.b.bias, (x @ net.a.weight).relu(), net.b.weight)

    assert assert_exports(calibrated(Net(body), ROWS), tmp_path, ROWS).after.anchors == 3


def test_layers_that_stay_float_are_announced():
    spoiled = ROWS.clone()
    spoiled[0, 0] = torch.nan
    with pytest.warns(UserWarning, match=r"linear in module 'a', at .* stays float: .*NaN"):
        calibrated(Net(lambda net, x: net.a(x)), spoiled)
    with pytest.warns(UserWarning, match=r"lstm in module 'a', at .* stays float"):
        calibrated(Net(lambda net, x: net.a(x)[0], lambda: nn.LSTM(16, 16)), TOKENS)


def test_a_layer_that_calibration_missed_is_not_exported(tmp_path):
    model = calibrated(Net(lambda net, x: net.a(x) if len(x) > 1 else net.b(x)), ROWS)
    with pytest.raises(qfuse.Error, match=r"linear in module 'b', at .*habits.py:\d+ has no quant"):
        export(model, tmp_path / "m.onnx", ROWS[:1])


@pytest.mark.parametrize(
    "between",
    [
        lambda y: y * y.size(-1) ** -0.5,
        lambda y: y.float(),
        lambda y: y + torch.full((16, 16), -1.0).triu(1),
    ],
)
def test_constants_and_idle_calls_compile(between, tmp_path):
    assert_exports(calibrated(Net(lambda n, x: n.b(between(n.a(x)))), ROWS), tmp_path, ROWS)
    assert len(qfuse.compile(tmp_path / "m.onnx", tmp_path / "m.qfx").launches) <= 3


@pytest.mark.parametrize(
    "between",
    [
        lambda y: functional.rms_norm(y, [8]),
        lambda y: functional.adaptive_avg_pool2d(y, 3),
        lambda y: functional.interpolate(y, 12, mode="bilinear", antialias=True),
        lambda y: functional.interpolate(y, 12, mode="nearest-exact"),
        lambda y: functional.fold(functional.unfold(y, 2), 8, 2),
    ],
)
def test_ops_of_the_current_exporter(between, tmp_path):
    model = calibrated(Net(lambda n, x: n.b(between(n.a(x))), convolution), X)
    assert_exports(model, tmp_path, X)


def test_what_cannot_be_exported_is_found_before_training():
    with pytest.raises(
        qfuse.Error, match=r"cannot export the code in the model, at .*habits.py:.*svd"
    ):
        calibrated(Net(lambda net, x: torch.linalg.svdvals(net.a(x))), ROWS)


def test_a_file_that_disagrees_is_not_written(tmp_path):
    def body(net, x):
        return net.b(net.a(x) * (-1 if torch.compiler.is_exporting() else 1))

    (tmp_path / "m.onnx").write_text("old")
    with pytest.raises(qfuse.Error, match=r"nothing is written.*module 'b'.*more than one step"):
        export(calibrated(Net(body), ROWS), tmp_path / "m.onnx", ROWS)
    assert (tmp_path / "m.onnx").read_text() == "old"


def test_names_and_free_axes(tmp_path):
    model, path = calibrated(Attending().eval(), TOKENS), tmp_path / "m.onnx"
    axes = {"tokens": {0: "batch", 1: "length"}, "y": [0, 1]}
    export(model, path, TOKENS[:1], input_names=["tokens"], output_names=["y"], dynamic_axes=axes)
    graph = onnx.load(path).graph
    assert [d.dim_param for d in graph.input[0].type.tensor_type.shape.dim] == [
        "batch",
        "length",
        "",
    ]
    assert graph.output[0].name == "y" and b".py" not in path.read_bytes()
    assert error(model(TOKENS[:3, :5]), run_file(path, TOKENS[:3, :5])) < 0.01
