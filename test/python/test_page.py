"""The page and the picture that `explain` writes."""

import shutil
from xml.etree import ElementTree

import onnx
import pytest
from playwright.sync_api import expect, sync_playwright

import demo
import qfuse
from qat_network import export
from quantize_harness import normal

HOSTILE = '<script>document.title = "run"</script>" onload="x & </svg>'


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its first residual sum is named HOSTILE."""
    qat = export(demo.define, normal(2, 4, 1, 3, 16, 16))[1]
    next(node for node in qat.graph.node if node.op_type == "Add").name = HOSTILE
    path = tmp_path_factory.mktemp("page") / "<b>.onnx"
    onnx.save(qat, path)
    return path


@pytest.fixture
def page():
    browser = shutil.which("chromium")
    if not browser:
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser).new_page()


def test_page(model, page, tmp_path):
    path, errors, requests = tmp_path / "why.html", [], []
    explanation = qfuse.explain(model, path, target="tensorrt")
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    expect(page).to_have_title("<b>.onnx on tensorrt")
    expect(page.locator("script")).to_have_count(1)
    expect(page.locator("#before .step")).to_have_count(len(explanation.steps))
    assert page.locator("#after .conversion").count() < explanation.conversions

    number, finding = next(f for f in enumerate(explanation.findings, 1) if HOSTILE in f[1].nodes)
    article = page.locator(f'article[data-side="before"][data-number="{number}"]')
    article.locator("button").click()
    expect(page.locator("#before .chosen")).to_have_count(len(finding.steps))
    article.locator("summary").click()
    link = article.get_by_role("link", name=HOSTILE)
    link.click()
    expect(page.locator(link.get_attribute("href"))).to_be_in_viewport()

    page.locator("#before-0").click()
    expect(page.locator(".chosen")).to_have_count(0)
    page.locator(f"#before-{finding.steps[0]}").click()
    expect(page.locator("article.chosen")).to_have_count(1)

    overflowing = page.evaluate(
        """[...document.querySelectorAll(".step .label, .step .name")].filter(text =>
            text.getBBox().width > text.parentNode.querySelector("rect").getBBox().width).length"""
    )
    assert (overflowing, errors, requests) == (0, [], [path.as_uri()])


def test_picture(model, tmp_path):
    qfuse.optimize(model, tmp_path / "out.onnx", report=tmp_path / "why.svg")
    root = ElementTree.parse(tmp_path / "why.svg").getroot()
    assert root.find(".//{*}script") is None
    assert any(HOSTILE in (title.text or "") for title in root.findall(".//{*}title"))
