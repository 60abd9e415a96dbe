// A chat on one of LangChain's two `useStream` hooks. The query names the server, the agent and the hook.
import { useStream as useClassicStream } from "@langchain/langgraph-sdk/react";
import { useStream } from "@langchain/react";
import { useState } from "react";
import { createRoot } from "react-dom/client";

const { apiUrl, assistantId, hook } = Object.fromEntries(new URLSearchParams(location.search));

function useChat(options) {
  if (hook === "classic") {
    const stream = useClassicStream({ ...options, reconnectOnMount: true });
    return [stream, (answer) => stream.submit(null, { command: { resume: answer } })];
  }
  const stream = useStream({ ...options, transport: hook });
  return [stream, (answer) => stream.respond(answer)];
}

function describe(message) {
  const text = typeof message.content === "string" ? message.content : message.content.map((b) => b.text ?? "").join("");
  const calls = (message.tool_calls ?? []).map((call) => `${call.name}(${JSON.stringify(call.args)})`);
  return `${message.type}: ${text}${calls.join("")}`;
}

function Chat() {
  const [threadId, setThreadId] = useState(location.hash.slice(1) || null);
  const [text, setText] = useState("");
  const onThreadId = (id) => setThreadId((location.hash = id));
  const [stream, answer] = useChat({ apiUrl, assistantId, threadId, onThreadId });
  const status = stream.error ?? (stream.isLoading ? "running" : stream.interrupt ? "asking" : "idle");
  return (
    <main>
      <ol>
        {stream.messages.map((message, position) => (
          <li key={position}>{describe(message)}</li>
        ))}
      </ol>
      <output>{String(status)}</output>
      <input value={text} onChange={(event) => setText(event.target.value)} />
      <button onClick={() => stream.submit({ messages: [{ type: "human", content: text }] })}>Send</button>
      <button onClick={() => answer(text)}>Answer</button>
      <button onClick={() => stream.stop()}>Stop</button>
    </main>
  );
}

createRoot(document.getElementById("chat")).render(<Chat />);
