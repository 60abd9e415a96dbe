"""The Markdown renderer, on whole, half-streamed and awkward input."""

import random

import pytest

from tests.support.stack import ROOT

RENDER = """async ([pieces, streaming]) => {
    const { MarkdownView } = await import("/markdown/view.js");
    const view = new MarkdownView();
    let text = "";
    for (const piece of pieces) view.update((text += piece), true);
    view.update(text, streaming);
    for (const button of view.element.querySelectorAll("button")) button.remove();
    return view.element.innerHTML.replace(/ (title|target|rel)="[^"]*"/g, "");
}"""

WHOLE = {
    "# One\ntext\n\n---": "<h1>One</h1><p>text</p><hr>",
    "a\r\nb\r\n\r\n## c\r\n": "<p>a\nb</p><h2>c</h2>",
    "*a* **b** ***c*** ~~d~~ _e_": (
        "<p><em>a</em> <strong>b</strong> <strong><em>c</em></strong> <del>d</del> <em>e</em></p>"
    ),
    "**a *b***, *a**b**c*": "<p><strong>a <em>b</em></strong>, <em>a<strong>b</strong>c</em></p>",
    "snake_case_name, 2*3*4, a * b, ~5, **open": "<p>snake_case_name, 2*3*4, a * b, ~5, **open</p>",
    r"`*a*` ``b`c`` \*d\* `e": "<p><code>*a*</code> <code>b`c</code> *d* `e</p>",
    "<b>x</b> &lt; &amp;": "<p>&lt;b&gt;x&lt;/b&gt; &lt; &amp;</p>",
    "[*a*](https://a.test/b_(c)) [d] e": '<p><a href="https://a.test/b_(c)"><em>a</em></a> [d] e</p>',
    "(see https://a.test/b_c_d).": '<p>(see <a href="https://a.test/b_c_d">https://a.test/b_c_d</a>).</p>',
    "[a](JaVaScript:x) [b](//a.test) [c](/threads)": "<p><span>a</span> <span>b</span> <span>c</span></p>",
    "![a](https://a.test/b.png)": '<p><a href="https://a.test/b.png">a</a></p>',
    "```py\nif a:\n\n  *b*\n```\nc": '<pre data-language="py"><code>if a:\n\n  *b*</code></pre><p>c</p>',
    "> a\n> - b": "<blockquote><p>a</p><ul><li><p>b</p></li></ul></blockquote>",
    "3. a\n  - b\n\n4. c": '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol>',
    "- [x] a": '<ul><li data-task="done"><p>a</p></li></ul>',
    "|a|b|\n|-|-:|\n|c\\|d|`e`|": (
        '<table><thead><tr><th class="left">a</th><th class="right">b</th></tr></thead>'
        '<tbody><tr><td class="left">c|d</td><td class="right"><code>e</code></td></tr></tbody></table>'
    ),
    "|a|\n|-|\n|`b | c`|d|": (
        '<table><thead><tr><th class="left">a</th></tr></thead>'
        '<tbody><tr><td class="left"><code>b | c</code></td><td class="left">d</td></tr></tbody></table>'
    ),
}
HALF = {
    "a **b": "<p>a <strong>b</strong></p>",
    "a **b*": "<p>a <em><em>b</em></em></p>",
    "a **": "<p>a </p>",
    "a `b": "<p>a <code>b</code></p>",
    "[a](https://a.te": "<p><span>a</span></p>",
    "```\na": '<pre data-language=""><code>a</code></pre>',
}


@pytest.fixture(scope="module")
def render(browser):
    def serve(route):
        path = route.request.url.removeprefix("http://localhost/")
        route.fulfill(**{"path": ROOT / "gateway/console/static" / path} if path else {"content_type": "text/html"})

    page = browser.new_page()
    page.route("**", serve)
    page.goto("http://localhost/")
    return lambda *pieces, streaming=False: page.evaluate(RENDER, [pieces, streaming])


def test_whole_text(render):
    assert {source: render(source) for source in WHOLE} == WHOLE


def test_what_is_still_open_is_shown_closed(render):
    assert {source: render(source, streaming=True) for source in HALF} == HALF


def test_the_result_does_not_depend_on_how_the_text_was_cut(render):
    chance = random.Random(8)
    parts = [*WHOLE, *HALF, "- ", "1. ", "2", "> ", "|", "|-|", "```", "  ", "-", "#"]
    for _ in range(100):
        source = "".join(chance.choice(parts) + chance.choice(["", "\n", "\n\n"]) for _ in range(12))
        assert render(*source) == render(source), source


@pytest.mark.parametrize("unit", ["> ", "- ", "*a ", "**a _b ", "[", "[a](", "`a`` ", "|-", "a* ", "a" + "`" * 5])
def test_deep_or_unbalanced_text_is_shown_to_its_end(render, unit):
    assert "end" in render(unit * 5_000 + "end")
