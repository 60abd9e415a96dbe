"""The inspector and the store browser."""

import httpx
from playwright.sync_api import expect

from tests.support.provider import Gate, calls, finish, says, text


def test_a_sub_agent_shows_in_the_chat_the_tree_and_the_filters(console, stack, provider):
    gate = Gate()
    provider.script(
        calls(policy={"task": "Is it covered?"}),
        [text("For two "), gate, text("years."), finish()],
        says("It is covered."),
    )
    console.open(stack.url, "support").send("My kettle leaks")
    expect(console.tool("policy").locator("[data-role=assistant]")).to_have_text("For two")
    tree = console.show("Agents")
    child = tree.locator("li li").get_by_role("button")
    expect(child).to_contain_text("Running")
    gate.set()
    expect(console.answers).to_have_text("It is covered.")
    expect(child).to_contain_text("Done")

    child.click()
    events = console.page.get_by_role("tabpanel", name="Events")
    rows = events.locator(".event .truncate")
    events.get_by_role("button", name="lifecycle").click()
    expect(rows).to_have_text(["policystarted", "policycompleted"])
    events.get_by_label("Namespace").select_option(label="Root only")
    expect(rows).to_have_text(["running", "completed"])
    events.get_by_role("button", name="tools").click()
    expect(rows).to_have_text(["running", "tool-started policy", "tool-finished", "completed"])
    rows.last.click()
    expect(events.locator(".json")).to_contain_text('"graphName": "support"')
    console.button("Clear").click()
    expect(rows).to_have_count(0)


def test_a_checkpoint_is_read_and_forked(console, stack):
    console.open(stack.url, "puppet").send("set mood calm; say one")
    expect(console.answers).to_have_text("one")
    state = console.show("State")
    expect(state.locator(".values")).to_contain_text("calm")
    console.wait_for("Ready")
    console.send("set mood cross; say two")
    expect(console.answers).to_have_text(["one", "two"])
    expect(state.locator(".values")).to_contain_text("cross")
    original = console.thread_id

    inputs = state.get_by_role("listitem").filter(has_text="input")
    expect(inputs).to_have_count(2)
    first_answer = inputs.first.locator("xpath=following-sibling::li[1]")
    first_answer.locator("summary").click()
    expect(first_answer).to_contain_text('"mood": "calm"')
    first_answer.get_by_role("button", name="Fork").click()
    console.dialog.get_by_label("Message to add").fill("say other")
    console.dialog.get_by_role("button", name="Fork").click()

    expect(console.answers).to_have_text(["one", "other"])
    assert console.thread_id != original
    expect(console.page.locator(".threads [aria-current]")).to_contain_text("say one")
    console.page.go_back()
    expect(console.answers).to_have_text(["one", "two"])


def test_the_store_is_browsed_and_edited(console, stack):
    with httpx.Client(base_url=stack.url, trust_env=False) as http:
        for namespace, key, value in [
            (["memories", "a/b"], "diet", {"kind": "food", "id": 2**63 + 1}),
            (["memories", "bo"], "<b>city</b>", {"kind": "place"}),
            (["orders"], "A-100", {"paid": 40}),
        ]:
            http.put("/store/items", json={"namespace": namespace, "key": key, "value": value}).raise_for_status()
        page = console.open(stack.url).page
        page.get_by_role("link", name="Store").click()
        keys = page.locator(".item strong")
        expect(keys).to_have_text(["A-100", "<b>city</b>", "diet"])
        console.button("memories").click()
        expect(keys).to_have_count(2)
        page.get_by_label("Filter").fill('{"kind": "food"}')
        page.keyboard.press("Enter")
        expect(keys).to_have_text(["diet"])

        console.button("Edit item").click()
        editor = console.dialog.get_by_label("Value")
        editor.fill(editor.input_value().replace("{", '{"vegan": true,'))
        console.button("Save").click()
        expect(page.locator(".item")).to_contain_text('"vegan": true')
        stored = http.get("/store/items", params={"namespace": ["memories", "a/b"], "key": "diet"}).json()
        assert stored["value"] == {"vegan": True, "kind": "food", "id": 2**63 + 1}

    console.button("Delete item").click()
    console.button("Delete").click()
    expect(page.get_by_text("No item matches.")).to_be_visible()

    console.button("New item").click()
    console.dialog.get_by_label("Namespace").fill("orders")
    console.dialog.get_by_label("Key").fill("A-100")
    console.button("Save").click()
    expect(console.dialog.get_by_role("alert")).to_contain_text("already")
    console.dialog.get_by_label("Namespace").fill("memories/cy")
    console.dialog.get_by_label("Value").fill('{"kind": "food"}')
    console.button("Save").click()
    expect(page.locator(".item code")).to_have_text(["memories / cy"])
