"""The HTML report, as text and in Chromium."""

import shutil
from html.parser import HTMLParser

import pytest

ODD = "</script><img src=x onerror=alert(1)>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def html(project):
    project.write("rows.cu", project.faulty().replace("1.0f;", f"1.0f;  // {ODD}"))
    tall = "void tall(float* x, int batch) { k<<<dim3(1, batch), 1>>>(x); }\n"
    project.write("<b>tall.cu", f"__global__ void k(float* x) {{ x[blockIdx.y] = 0; }}\n{tall}")
    return project.kscan("--format", "html").stdout


def test_source_stays_text_and_nothing_is_fetched(html):
    page = Page(html)
    assert (page.tags.count("script"), "img" in page.tags) == (1, False)
    assert ODD in page.text and "<b>tall.cu:2" in page.text
    assert sorted(page.links) == ["#group-1", "#group-2"]


def test_it_shows_the_way_in_and_the_patch(html):
    text = Page(html).text
    parts = [
        "void fill(float* out",
        "fill_kernel<<<rows, 256>>>",
        "out[row * cols + col]",
        "int64_t>(row) * cols + col]",
    ]
    assert sorted(parts, key=text.index) == parts


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_it_works_by_keyboard_in_light_and_dark(html, project):
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        page, errors = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(project.write("report.html", html).as_uri())

        def visible():
            return [group.get_attribute("id") for group in page.locator(".group:visible").all()]

        page.keyboard.press("/")
        page.keyboard.type("TALL")
        assert (visible(), page.inner_text("output")) == (["group-2"], "1 of 2")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        assert page.is_visible("#group-2 .way")
        page.press("a[href='#group-1']", "Enter")  # a link to a group that is filtered out clears the filters
        assert visible() == ["group-1", "group-2"]
        for name, value in (("harm", "crash"), ("confidence", "high"), ("rule", "index-overflow")):
            page.select_option(f"[name={name}]", value)
            assert visible() == ["group-1"]

        backgrounds = set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert (len(backgrounds), errors) == (2, [])
