/** The credential, which is kept until the tab closes. */

import { Gateway } from "../client/index.js";
import { h } from "../dom.js";
import { field, openDialog } from "./forms.js";

const STORED_AS = "threadwire.key";

export function storedKey() {
  return sessionStorage.getItem(STORED_AS) ?? undefined;
}

export function forgetKey() {
  sessionStorage.removeItem(STORED_AS);
  location.replace(location.pathname);
}

export function askForKey() {
  if (document.getElementById("key")) return;
  const input = h("input", { id: "key", type: "password", required: true, autocomplete: "off", class: "mono" });
  async function submit() {
    const key = input.value.trim().replace(/^Bearer +/i, "");
    if (!/^[!-~]+$/.test(key)) throw new Error("a key has no spaces or special characters; copy it again");
    await new Gateway({ url: new URL(".", location.href), key }).request("POST", "agents/search", { limit: 1 });
    sessionStorage.setItem(STORED_AS, key);
    // Starting afresh leaves nothing of another tenant's on the page.
    location.reload();
  }
  openDialog(
    storedKey() ? "Your key no longer works" : "This gateway needs a key",
    { action: "Connect", submit },
    h(
      "p",
      {},
      "Make one with ",
      h("code", {}, "threadwire keys create --tenant NAME"),
      ". It is kept until this tab closes.",
    ),
    field("API key or JWT", input),
  );
}
