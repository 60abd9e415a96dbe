"""Chatting, approving and stopping."""

import httpx
from playwright.sync_api import expect

from tests.support.provider import Gate, calls, chunk, finish, says, text
from tests.support.puppet import Latch

HOSTILE = "<img src=x onerror=document.title=1><script>document.title=1</script>"
REFUND = {"order_id": "A-100", "amount": 40}


def test_reasoning_tools_and_markdown_stream_in(console, stack, provider):
    thought, bold = Gate(), Gate()
    provider.script(
        [
            chunk(reasoning_content="Look both up."),
            thought,
            *calls(("find_order", {"order_id": "A-100"}), ("find_order", {"order_id": "B-7"})),
        ],
        [text("## Found\n\nIt is a **ket"), bold, text("tle**.\n\n- paid\n- shipped"), finish()],
    )
    console.open(stack.url, "support").send("What did I buy?")

    expect(console.page.locator(".reasoning[open]")).to_contain_text("Look both up.")
    thought.set()
    expect(console.answers.locator("strong")).to_have_text("ket")
    heading = console.answers.get_by_role("heading").element_handle()
    bold.set()
    console.wait_for("Ready")

    expect(console.answers.get_by_role("listitem")).to_have_text(["paid", "shipped"])
    assert heading.evaluate("heading => heading.isConnected"), "finished blocks are not drawn again"
    expect(console.page.locator(".reasoning:not([open])")).to_have_count(1)
    expect(console.tool("find_order").locator(".status")).to_have_text(["Done", "Failed"])
    for card, shown in zip(console.tool("find_order").all(), ['"item": "kettle"', "no order B-7"], strict=True):
        card.click()
        expect(card).to_contain_text(shown)


def test_a_call_is_approved_edited_or_denied(console, stack, provider):
    large_id = 2**63 + 1
    provider.script(calls(*[("refund", REFUND | {"amount": amount}) for amount in (1, large_id, 3)]), says("Done."))
    console.open(stack.url, "support").send("Refund me")
    cards = console.page.get_by_role("group", name="Approval for refund")
    expect(cards).to_have_count(3)
    console.page.reload()

    edited = cards.filter(has_text=str(large_id))
    edited.get_by_role("button", name="Edit").click()
    editor = console.page.get_by_role("textbox", name="Arguments")
    arguments = editor.input_value()
    editor.fill("{oops")
    console.button("Run with these").click()
    expect(cards.get_by_role("alert")).to_contain_text("must be JSON")
    editor.fill(arguments.replace("A-100", "A-200"))

    cards.filter(has_text='"amount": 1').get_by_role("button", name="Approve").click()
    expect(console.tool("refund").locator(".status")).to_have_text(["Done", "Waiting", "Waiting"])
    console.wait_for("Needs input")
    console.button("Run with these").click()
    expect(console.tool("refund").locator(".status")).to_have_text(["Done", "Done", "Waiting"])
    console.wait_for("Needs input")
    console.button("Deny").click()
    console.page.keyboard.type("too much\n")

    expect(console.answers).to_have_text("Done.")
    expect(cards).to_have_count(0)
    approved, changed, denied = (message["content"] for message in provider.requests[-1]["messages"][-3:])
    assert approved == "refunded 1 on A-100"
    assert changed.endswith(f"refunded {large_id} on A-200")
    assert denied.endswith("too much")


def test_a_question_is_answered(console, stack):
    console.open(stack.url, "puppet").send("ask Which colour?")
    expect(console.page.get_by_role("group", name="Question")).to_contain_text("Which colour?")
    console.page.get_by_label("Your answer").fill("teal")
    console.button("Answer").click()
    expect(console.answers).to_have_text("teal")


def test_stop_keeps_the_text_and_a_failure_is_shown(console, stack):
    console.open(stack.url, "puppet").send(f"say one two; {Latch(stack)}; say never")
    expect(console.answers).to_have_text("one two")
    console.button("Stop").click()
    console.wait_for("Stopped")
    expect(console.page.get_by_text("Cut short")).to_be_visible()

    console.send(f"say three; {Latch(stack)}")
    expect(console.answers).to_have_text(["one two", "three"])
    console.page.keyboard.press("Escape")
    console.wait_for("Stopped")

    console.send("fail")
    expect(console.page.get_by_text("The run failed")).to_contain_text("RuntimeError")


def test_a_message_sent_during_a_run_is_shown_once(console, stack):
    latch = Latch(stack)
    console.open(stack.url, "puppet").send(f"say first; {latch}")
    expect(console.answers).to_have_text("first")
    console.send("say second")
    expect(console.questions.last).to_have_attribute("data-state", "sending")
    latch.open()
    expect(console.answers).to_have_text(["first", "second"])
    expect(console.questions).to_have_count(2)
    console.wait_for("Ready")


def test_hostile_text_stays_text(console, stack, provider):
    links = f"[a](javascript:document.title=1) [b](data:text/html,x) ![c]({stack.url}/tracker.png)"
    provider.script(
        [chunk(reasoning_content=HOSTILE), *calls(find_order={"order_id": HOSTILE})], says(f"{HOSTILE}\n\n{links}")
    )
    requested = []
    console.page.on("request", lambda request: requested.append(request.url))
    console.open(stack.url, "support").send(HOSTILE)

    expect(console.answers.locator("p")).to_have_text([HOSTILE, "a b c"])
    console.tool("find_order").click()
    expect(console.tool("find_order")).to_contain_text(f"there is no order {HOSTILE}")
    expect(console.questions).to_have_text(HOSTILE)
    expect(console.threads.first).to_contain_text(HOSTILE)
    expect(console.answers.get_by_role("link")).to_have_text(["c"])
    expect(console.page.locator("#page img, #page script, .threads img")).to_have_count(0)
    assert not [url for url in requested if url.endswith(("tracker.png", "/x"))]


def test_the_policy_forbids_parsing_text_as_html(console, stack):
    policy = httpx.get(stack.url, trust_env=False).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    attempt = "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }"
    assert console.open(stack.url).page.evaluate(attempt) == "TypeError"
    console.faults.clear()


def test_threads_are_listed_reopened_and_deleted(console, stack):
    console.open(stack.url, "echo").send("about apples")
    expect(console.answers).to_have_text("about apples")
    apples = console.thread_id
    console.page.get_by_role("link", name="New thread").click()
    console.pick("puppet")
    console.send("say pears")
    expect(console.answers).to_have_text("pears")
    console.composer.fill("an unsent draft")

    console.page.reload()
    expect(console.composer).to_have_value("an unsent draft")
    expect(console.threads.first).to_contain_text("say pears")
    console.threads.filter(has_text="about apples").click()
    expect(console.answers).to_have_text("about apples")
    expect(console.page.get_by_role("combobox", name="Agent")).to_have_value("echo")

    console.page.get_by_role("listitem").filter(has_text="about apples").get_by_label("Delete thread").click()
    console.button("Delete").click()
    expect(console.page.get_by_text("Start a thread")).to_be_visible()
    expect(console.threads.filter(has_text="about apples")).to_have_count(0)
    assert httpx.get(f"{stack.url}/threads/{apples}", trust_env=False).status_code == 404


def test_a_long_thread_opens_at_its_end_and_pages_back(console, stack):
    messages = [{"role": "user", "content": f"line {number}"} for number in range(250)]
    with httpx.Client(base_url=stack.url, trust_env=False) as http:
        thread_id = http.post("/threads").json()["thread_id"]
        http.patch(f"/threads/{thread_id}", json={"messages": messages}).raise_for_status()
    console.open(f"{stack.url}/#/threads/{thread_id}")
    expect(console.questions.last).to_be_in_viewport()
    console.button("Show earlier messages").click()
    expect(console.questions).to_have_text([message["content"] for message in messages])
    console.button("Jump to the latest").click()
    expect(console.questions.last).to_be_in_viewport()


def test_keyboard_theme_and_a_narrow_screen(console, stack):
    page = console.open(stack.url, "echo").page
    expect(console.composer).to_be_focused()
    page.keyboard.type("x" * 200)
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("next line\n")
    expect(console.answers).to_contain_text("next line")
    expect(console.questions).to_have_count(1)

    page.get_by_role("tab", name="Events").press("ArrowLeft")
    expect(page.get_by_role("tabpanel", name="State")).to_be_visible()
    page.keyboard.press("i")
    expect(page.get_by_role("tablist")).to_be_hidden()
    console.button("Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")

    page.set_viewport_size({"width": 360, "height": 640})
    expect(console.answers).to_contain_text("next line")
    assert page.locator("main > .scroller").evaluate("pane => pane.scrollWidth") <= 360
    console.button("Show threads").click()
    expect(console.threads.first).to_be_visible()
    page.keyboard.press("Escape")
    expect(console.threads).to_have_count(0)
