"""ONNX's node tests as engines on the simulator. Each is right, or refused with its cause."""

import qfuse
from node_tests import assert_right, list_cases


def test_node_tests(tmp_path, monkeypatch):
    monkeypatch.setattr("qfuse._api._find_ptxas", str)
    passed, path = 0, tmp_path / "m.qfx"
    for name, model, feed, wanted in list_cases():
        try:
            qfuse.compile(model, path, verify=False)
        except qfuse.Error as refusal:
            assert "cannot compile" in str(refusal) or "opset" in str(refusal), name
            continue
        assert_right(name, qfuse.run(path, feed, device="sim").outputs.values(), wanted)
        passed += 1
    assert passed >= 900
