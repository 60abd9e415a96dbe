// Drives the JS SDK against the URL given, and fails at the first reply that it cannot use.
import assert from "node:assert/strict";
import { Client } from "@langchain/langgraph-sdk";

const apiUrl = process.argv[2];
const client = new Client({ apiUrl, apiKey: null });
const say = (content) => ({ messages: [{ type: "human", content }] });
const said = (values) => values.messages.map(({ type, content }) => `${type}: ${content}`);

async function collect(stream) {
  const parts = [];
  for await (const part of stream) parts.push(part);
  return parts;
}

const suite = crypto.randomUUID();
const { assistant_id: assistant } = await client.assistants.create({ graphId: "chat", metadata: { suite } });
const { thread_id: thread } = await client.threads.create({ metadata: { suite } });
const parts = await collect(client.runs.stream(thread, assistant, { input: say("hi"), streamMode: "messages-tuple" }));
assert.deepEqual(parts.slice(1).map(({ data }) => data[0].content), ["echo", ": ", "hi", ""]);
const runId = parts[0].data.run_id;
assert.deepEqual(await collect(client.runs.joinStream(thread, runId, { lastEventId: parts[2].id })), parts.slice(3));

const conversation = ["human: hi", "ai: echo: hi"];
assert.deepEqual(said(await client.runs.join(thread, runId)), conversation);
assert.deepEqual(said((await client.threads.get(thread)).values), conversation);
assert.deepEqual(said((await client.threads.getState(thread)).values), conversation);
assert.deepEqual(said((await client.threads.getHistory(thread))[0].values), conversation);
assert.deepEqual(said((await client.threads.copy(thread)).values), conversation);
assert.deepEqual(said((await client.threads.update(thread, { metadata: { n: 1 } })).values), conversation);
for (const order of [{}, { sortBy: "updated_at" }]) {
  const found = await client.threads.search({ metadata: { assistant_id: assistant }, ...order });
  assert.deepEqual(found.map(({ values }) => said(values)), [conversation, conversation]);
}
for (const run of [await client.runs.get(thread, runId), ...(await client.runs.list(thread))]) {
  assert.deepEqual([run.assistant_id, run.status], [assistant, "success"]);
}
for await (const { event, data } of client.threads.joinStream(thread, { lastEventId: "-" })) {
  assert.deepEqual([event, data.run_id], ["metadata", runId]);
  break;
}

const later = await client.runs.create(thread, "chat", { input: say("later"), afterSeconds: 600 });
assert.equal((await client.runs.list(thread, { status: "pending" })).length, 1);
await client.runs.cancel(thread, later.run_id, true);
const [batched] = await client.runs.createBatch([{ assistantId: "chat", input: say("hi"), streamMode: ["values"] }]);
assert.deepEqual(said(await client.runs.join(batched.thread_id, batched.run_id)), conversation);
assert.deepEqual(said(await client.runs.wait(null, "chat", { input: say("hi") })), conversation);

await client.store.putItem([suite, "a"], "k", { n: 1 }, { ttl: 5 });
assert.deepEqual((await client.store.getItem([suite, "a"], "k")).value, { n: 1 });
assert.equal((await client.store.searchItems([suite])).items.length, 1);
assert.equal(await client.store.getItem([suite, "a"], "other"), null);
if (apiUrl.endsWith("/langgraph")) {
  assert.equal(await client.store.getItem([suite], "other"), null);
  assert.deepEqual(await client.store.listNamespaces({ prefix: [suite] }), { namespaces: [[suite, "a"]] });
}

const cron = await client.crons.create(assistant, { schedule: "0 0 1 1 *", input: say("hi") });
assert.equal((await client.crons.update(cron.cron_id, { enabled: false })).next_run_date, null);
await client.assistants.delete(assistant, { deleteThreads: true });

// An agent that is done before the client has subscribed.
for (const transport of ["sse", "websocket"]) {
  for (let round = 0; round < 10; round++) {
    const stream = client.threads.stream({ assistantId: "native", transport });
    await stream.run.start({ input: say("say hi") });
    let streamed;
    for await (const message of stream.messages) streamed = await message.text;
    assert.equal(streamed, "hi ", `${transport}, round ${round}`);
    assert.equal((await stream.output)?.messages.at(-1).content, "hi ", `${transport}, round ${round}`);
    await stream.close();
  }
}
process.exit();
