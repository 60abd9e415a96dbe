/** The console's entry point: the credential, and which page the address shows. */

import { ChatPage } from "./chat/page.js";
import { Gateway, GatewayError } from "./client/index.js";
import { byId } from "./dom.js";
import { InputError } from "./json.js";
import { askForKey, storedKey } from "./shell/key.js";
import { closeDrawers } from "./shell/layout.js";
import { listenForShortcuts } from "./shell/shortcuts.js";
import { Sidebar } from "./shell/sidebar.js";
import { toast } from "./shell/toasts.js";
import { StorePage } from "./store/page.js";

// Relative to the page, so that the console also works under a proxy's path prefix.
const gateway = new Gateway({ url: new URL(".", location.href), key: storedKey() });
const sidebar = new Sidebar(gateway);
/** @type {ChatPage | StorePage | undefined} */
let page;

function route() {
  const threadId = /^#\/threads\/([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$/.exec(location.hash.toLowerCase())?.[1];
  page?.close();
  page = location.hash === "#/store" ? new StorePage(gateway) : new ChatPage(gateway, sidebar.threads, threadId);
  byId("page").replaceChildren(page.element);
  closeDrawers();
  sidebar.markCurrent();
  page.focus();
}

/** Every failure ends here, so no handler needs to catch what it cannot mend. @param {unknown} error */
function report(error) {
  const code = error instanceof GatewayError ? error.code : undefined;
  if (code === "unauthenticated") askForKey();
  else if (code !== "closed") toast(error instanceof Error ? error.message : String(error));
}

addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof GatewayError || event.reason instanceof InputError) event.preventDefault();
  report(event.reason);
});
addEventListener("hashchange", route);
listenForShortcuts(() => page);
route();
