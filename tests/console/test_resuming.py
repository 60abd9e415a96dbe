"""No word is lost or doubled, whatever breaks."""

import json

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.puppet import AGENTS, Latch
from tests.support.stack import Stack
from tests.support.waiting import block_until


@pytest.fixture(scope="module")
def stack(browser):
    with Stack(AGENTS, gateways=2, replay_bytes=64 * 1024, max_body_bytes=100_000, lease_seconds=2) as running:
        yield running


def numbers(count):
    return " ".join(map(str, range(count)))


def wait_for_messages(stack, thread_id, count):
    """Asks the gateway that the console does not use."""
    url = f"{stack.gateways[1].url}/threads/{thread_id}"
    block_until(lambda: len(httpx.get(url, trust_env=False).json().get("messages", ())) == count)


def test_a_reload_and_a_gateway_restart_mid_answer(console, stack):
    reloaded, killed, restarted = Latch(stack), Latch(stack), Latch(stack)
    console.open(stack.url, "puppet").send(
        f"say early; step; count 40; {reloaded}; say after reload; {killed}; say while down; {restarted}; say end"
    )
    expect(console.answers).to_have_text(["early", numbers(40)])

    console.page.reload()
    expect(console.answers).to_have_text(["early", numbers(40)])
    reloaded.open()
    expect(console.answers).to_have_text(["early", f"{numbers(40)} after reload"])

    stack.gateway.kill()
    console.wait_for("Reconnecting")
    killed.open()
    stack.gateway.restart()
    # Still mid-answer, so this text was assembled from events and not read from the saved state.
    expect(console.answers).to_have_text(["early", f"{numbers(40)} after reload while down"])
    console.wait_for("Running")
    seqs = [int(seq) for seq in console.page.locator(".event .seq").all_inner_texts()]
    assert seqs == sorted(set(seqs))

    restarted.open()
    console.wait_for("Ready")
    expect(console.answers).to_have_text(["early", f"{numbers(40)} after reload while down end"])
    expect(console.questions).to_have_count(1)


def test_a_gap_is_mended_and_a_message_typed_meanwhile_is_sent(console, stack):
    latch = Latch(stack)
    console.open(stack.url, "puppet").send(f"say start; {latch}; count 100 1000")
    expect(console.answers).to_have_text("start")
    stack.gateway.kill()
    console.wait_for("Reconnecting")
    latch.open()
    wait_for_messages(stack, console.thread_id, 2)
    console.send("say later")
    stack.gateway.restart()

    expect(console.answers).to_have_text([f"start {numbers(100)}", "later"])
    expect(console.page.locator(".event[data-channel=custom]").first).to_contain_text("threadwire.gap")
    expect(console.questions).to_have_count(2)


def test_an_answer_whose_beginning_is_no_longer_kept_ends_whole(console, stack):
    latch = Latch(stack)
    console.open(stack.url, "puppet").send(f"count 100 1000; say last; {latch}")
    expect(console.answers).to_contain_text("last")
    console.page.reload()
    expect(console.page.get_by_text("Some events are no longer kept")).to_be_visible()
    latch.open()
    expect(console.answers).to_have_text(f"{numbers(100)} last")


def test_a_send_whose_reply_is_lost_starts_one_run(console, stack):
    starts = []

    def relay(page_side):
        gateway_side = page_side.connect_to_server()

        def from_page(frame):
            if json.loads(frame)["method"] == "run.start":
                starts.append(json.loads(frame))
            gateway_side.send(frame)

        def from_gateway(frame):
            if len(starts) == 1 and json.loads(frame).get("id") == starts[0]["id"]:
                page_side.close()
            else:
                page_side.send(frame)

        page_side.on_message(from_page)
        gateway_side.on_message(from_gateway)

    console.page.route_web_socket("**/stream", relay)
    console.open(stack.url, "puppet").send("say once")
    block_until(lambda: console.status.inner_text() == "Ready" and len(starts) == 2)
    console.send("say done")

    expect(console.answers).to_have_text(["once", "done"])
    runs = httpx.post(f"{stack.url}/runs/search", json={"thread_id": console.thread_id}, trust_env=False).json()
    assert len(runs) == 2


def test_a_dead_workers_half_answer_is_replaced(console, stack):
    latch = Latch(stack)
    console.open(stack.url, "puppet").send(f"say one; step; say two; {latch}; say three")
    expect(console.answers).to_have_text(["one", "two"])
    stack.worker.restart()
    expect(console.page.get_by_text("Another worker is taking over")).to_be_visible()
    expect(console.answers).to_have_text(["one", "two"])
    latch.open()
    console.wait_for("Ready")
    expect(console.answers).to_have_text(["one", "two three"])


def test_a_refused_message_comes_back_to_the_composer(console, stack):
    console.open(stack.url, "echo").send("word " * 30_000)
    expect(console.page.locator(".toast")).to_contain_text("too large")
    assert console.composer.input_value() == "word " * 30_000
    console.send("short")
    expect(console.answers).to_have_text("short")
    expect(console.questions).to_have_count(1)
