export interface GatewayOptions {
  /** The gateway's root. By default, the page's own origin. */
  url?: string | URL;
  /** An API key or a JWT. */
  key?: string;
  /** Gets a ticket from your own server, for a page that should hold no key. Called for every connection. */
  ticket?: (threadId: string) => Promise<string>;
}

/** An event as the gateway sent it. One that restates the thread's current state has no `eventId` or `seq`. */
export interface ThreadEvent {
  type: "event";
  eventId?: string;
  seq?: number;
  runId?: string;
  method: string;
  params: { namespace: string[]; timestamp: number; node?: string; data: any };
}

/** `closed` is final. */
export type Connection = "connecting" | "open" | "reconnecting" | "closed";

/** `paused` waits for an answer to an interrupt; `stopped` was cancelled. */
export type Status = "idle" | "running" | "paused" | "stopped" | "failed";

export interface ToolCall {
  id: string;
  name: string;
  /** JSON, which is cut short while it streams. */
  args: string;
  status: "waiting" | "running" | "done" | "error";
  /** What the tool has streamed so far, and then its result or error. */
  output: string;
}

export interface Message {
  id: string;
  /** Usually `user` or `assistant`. A tool's result is found on its call. */
  role: string;
  text: string;
  reasoning: string;
  toolCalls: ToolCall[];
  /** Content blocks of any other type, such as images. */
  attachments: Record<string, any>[];
  /** A message of ours is `sending` until the thread has saved it, and `unsent` if its run ended first. */
  state: "sending" | "unsent" | "streaming" | "done" | "incomplete";
}

export interface Interrupt {
  id: string;
  namespace: string[];
  /** For an approval, `{type: "approval", tool, tool_call_id, args}`. */
  payload: any;
  /** Whether this client has sent an answer that no run has taken up yet. */
  answered: boolean;
}
