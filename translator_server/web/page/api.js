// Calls to the server.

import { sleep } from "./dom.js";
import { askForKey, isAccepted, keyFor } from "./keys.js";
import { inPlainWords } from "./wording.js";

// The errors that a call waits out, and what it then waits for.
const WAITS = { rate_limited: "the rate limit", overloaded: "the busy server" };

// `code` is the server's, or else "unreachable" or "broken_stream".
export class CallError extends Error {
  constructor(message, code) {
    super(inPlainWords(message, code));
    this.code = code;
    this.forOperator = message;
  }

  // Whether the server is away or going away, so that the same call may succeed later.
  get isOutage() {
    return this.code === "unreachable" || this.code === "unavailable";
  }
}

// Fetches an address, and throws a `CallError` for an error. Beside `fetch`'s options, it takes:
//
//   json    The body.
//   admin   Send the admin key, if there is one. It is "required" for a route that takes no other.
//   key     Send this key, and not the current one.
//   ask     A missing or refused key opens the dialog. This is only for a call made with a button.
//   onWait  A call that is told to wait does so, and goes on. This gets a notice of that, and at last "".
export async function call(address, { json, admin = false, key, ask = false, onWait, ...options } = {}) {
  for (;;) {
    const offered = key ?? keyFor(admin);
    const response = await send(address, offered, json, options);
    const error = await errorOf(response);
    if (!error) return response;
    if (error.code in WAITS) {
      await wait(Number(response.headers.get("Retry-After")) || 1, WAITS[error.code], options.signal, onWait);
      continue;
    }
    const reason = await whyKeyIsNeeded(error, offered, admin);
    if (!reason) throw error;
    if (!ask || !(await askForKey(reason, admin === "required"))) {
      throw new CallError(`${reason} Use the key button at the top.`, error.code);
    }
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

async function wait(seconds, cause, signal, onWait) {
  for (let left = seconds; left > 0; left -= 1) {
    onWait?.(`Waiting ${left} s for ${cause}`);
    await sleep(1000, signal);
  }
  onWait?.("");
}

async function whyKeyIsNeeded({ code }, offered, admin) {
  const isRefused = code === "forbidden" && offered !== "";
  if (code !== "unauthorized" && !isRefused) return null;
  if (admin === "required") return "This needs an admin key.";
  if (!isRefused) return "The server needs a key for this.";
  // A valid key is refused too, as when it tries to change what another has shared.
  return (await isAccepted(offered)) ? null : "The server no longer takes your key.";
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
  if (response.status === 413) return new CallError("This is too large for the server. Split it.", "too_large");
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
