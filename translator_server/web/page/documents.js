// Takes a file through DeepL's routes for documents, which report progress.

import { CallError, call, callForJson } from "./api.js";
import { sleep } from "./dom.js";

const POLL_MS = 500;
// Matches the name in a Content-Disposition header, as in `filename*=UTF-8''%C3%A4.de.txt`.
const ENCODED_NAME = /filename\*=UTF-8''([^;]+)$/;
// Matches a name that is all ASCII, as in `filename="my \"best\" notes.de.txt"`.
const PLAIN_NAME = /filename="?(.*?)"?$/;

// Resolves to the document's handle.
export async function upload(file, { source, target, memory_id, ...others }, onWait) {
  // A browser reports a folder that it cannot send as a network error.
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error("This cannot be read. If it is a folder, drop the files in it.");
  });
  // The route needs a target, which a model with no known languages then ignores.
  const fields = { source_lang: source, target_lang: target || "translated", translation_memory_id: memory_id, ...others };
  const body = new FormData();
  body.set("file", file);
  for (const [name, value] of Object.entries(fields)) if (value) body.set(name, value);
  return callForJson("v2/document", { method: "POST", body, ask: true, onWait });
}

// The server goes on with a file while the network is away, and after a restart.
async function patiently(signal, action) {
  for (;;) {
    try {
      return await action();
    } catch (error) {
      if (!error.isOutage) throw error;
      await sleep(4 * POLL_MS, signal);
    }
  }
}

// Resolves to the last status, the result and its name. `key` is the one that sent the document.
export async function collect(handle, key, signal, onStatus) {
  const address = `v2/document/${handle.document_id}`;
  const options = { method: "POST", json: { document_key: handle.document_key }, key, signal };
  for (;;) {
    const status = await patiently(signal, () => callForJson(address, options));
    if (status.status === "error") throw new CallError(status.error_message);
    onStatus(status);
    if (status.status === "done") return { status, ...(await patiently(signal, () => result(address, options))) };
    await sleep(POLL_MS, signal);
  }
}

async function result(address, options) {
  const response = await call(`${address}/result`, options);
  const disposition = response.headers.get("Content-Disposition");
  const encoded = ENCODED_NAME.exec(disposition);
  const data = await response.blob().catch(() => {
    throw new CallError("The download was cut.", "unreachable");
  });
  // With its own type, a translated web page that is opened in a tab would run as one of ours.
  const blob = new Blob([data], { type: "application/octet-stream" });
  return { blob, name: encoded ? decodeURIComponent(encoded[1]) : PLAIN_NAME.exec(disposition)[1].replace(/\\(.)/g, "$1") };
}

export function cancel({ document_id: id, document_key }, key) {
  // A document that has ended is gone already.
  return call(`v2/document/${id}`, { method: "DELETE", json: { document_key }, key }).catch(() => {});
}
