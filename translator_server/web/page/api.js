// Calls to the server, and the key that they carry.

import { $, remember, remembered, showDialog } from "./dom.js";
import { withLanguageNames } from "./languages.js";

// The address of a route under the server's URL root. Other protocols' routes are beside the page.
export const url = (path) => new URL(document.documentElement.dataset.root + path, location).href;

// `code` is the server's, or else "unreachable" or "broken_stream".
export class CallError extends Error {
  constructor(message, code) {
    super(code === "unsupported_language" ? withLanguageNames(message) : message);
    this.code = code;
  }

  // Whether the server is away or going away, so that the same call may succeed later.
  get isOutage() {
    return this.code === "unreachable" || this.code === "unavailable";
  }
}

let key = remembered("key") ?? "";
let pendingDialog = null;

export const hasKey = () => key !== "";

// Resolves to the key that the user typed, or to null. Calls that overlap share one dialog.
export function askForKey(reason) {
  if (!pendingDialog) {
    $("key-reason").textContent = reason;
    $("key").value = "";
    pendingDialog = showDialog($("key-dialog")).then((isSaved) => {
      pendingDialog = null;
      return isSaved ? $("key").value.trim() : null;
    });
  }
  return pendingDialog;
}

// Fetches an address, and throws the server's own message for an error. With `ask`, a missing or
// refused key opens the dialog, so that is only for calls that the user made with a button.
// A new key replaces the kept one only once the server has accepted it.
export async function call(address, { ask = false, newKey = null, json, ...options } = {}) {
  for (;;) {
    const offered = newKey ?? key;
    const response = await send(address, offered, json, options);
    const error = await errorOf(response);
    const needsKey = response.status === 401 || (response.status === 403 && offered !== "");
    if (!needsKey) {
      if (newKey !== null) {
        key = newKey;
        remember("key", key);
      }
      if (error) throw error;
      return response;
    }
    const reason = response.status === 401 ? "The server needs a key for this." : error.message;
    newKey = ask ? await askForKey(reason) : null;
    if (newKey === null) throw new CallError(`${reason} Use the Key button.`, error.code);
  }
}

export const callForJson = async (address, options) => (await call(address, options)).json();

async function send(address, offered, json, options) {
  const headers = offered ? { Authorization: `Bearer ${offered}` } : {};
  if (json !== undefined) headers["Content-Type"] = "application/json";
  try {
    return await fetch(address, { body: JSON.stringify(json), ...options, headers });
  } catch (error) {
    throw error.name === "AbortError" ? error : new CallError("The server cannot be reached.", "unreachable");
  }
}

async function errorOf(response) {
  // A translated file may be JSON too, and may have any keys.
  const isOurs = response.headers.get("Content-Type") === "application/json" && !response.headers.has("Content-Disposition");
  const body = isOurs ? await response.clone().json().catch(() => null) : null;
  // With legacy_status_codes, an error may come with the status 200. DeepL's have a `message`.
  if (body?.code && (body.status === "error" || !response.ok)) {
    return new CallError(body.error ?? body.message, body.code);
  }
  if (response.ok) return null;
  // A proxy answers 502 or 503 while the server behind it is away.
  const code = [502, 503].includes(response.status) ? "unreachable" : "unknown";
  return new CallError(`The server answered with status ${response.status}.`, code);
}

// Yields the data of each server-sent event as it arrives, until the connection ends or breaks.
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const blocks = (rest + value).split("\n\n");
    rest = blocks.pop();
    yield* blocks.map((block) => JSON.parse(block.slice("data: ".length)));
  }
}
