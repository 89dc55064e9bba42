// Calls to the server, and the key that they carry.

export const $ = (id) => document.getElementById(id);
// The address of a route under the server's URL root.
export const url = (path) => new URL(document.documentElement.dataset.root + path, location).href;

let key = remembered("key") ?? "";
let pendingDialog = null;

export const hasKey = () => key !== "";

// These two keep values for this tab. A browser that blocks storage throws on any use of it.
export function remembered(name) {
  try {
    return sessionStorage.getItem(name);
  } catch {
    return null;
  }
}

export function remember(name, value) {
  try {
    sessionStorage.setItem(name, value);
  } catch {
    // The value then lasts only until the page is left.
  }
}

// Resolves to whether the user gave a key. Calls that overlap share one dialog.
export function askForKey(reason) {
  pendingDialog ??= new Promise((resolve) => {
    const dialog = $("key-dialog");
    $("key-reason").textContent = reason;
    $("key").value = "";
    dialog.returnValue = "";
    dialog.onclose = () => {
      const saved = dialog.returnValue === "save";
      if (saved) {
        key = $("key").value.trim();
        remember("key", key);
      }
      pendingDialog = null;
      resolve(saved);
    };
    dialog.showModal();
  });
  return pendingDialog;
}

// Fetches an address with the key, and throws the server's own message for an error. With `ask`,
// a missing or refused key opens the dialog, and the call is repeated with the new key.
export async function call(address, { ask = true, ...options } = {}) {
  for (;;) {
    const headers = hasKey() ? { Authorization: `Bearer ${key}` } : {};
    const response = await fetch(address, { ...options, headers }).catch((error) => {
      throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
    });
    const isJson = response.headers.get("Content-Type") === "application/json";
    const body = isJson ? await response.clone().json().catch(() => null) : null;
    // With legacy_status_codes, an error may come with the status 200.
    if (response.ok && body?.status !== "error") return response;
    const message = body?.error ?? `The server answered with status ${response.status}.`;
    const needsKey = response.status === 401 || (response.status === 403 && hasKey());
    const reason = response.status === 401 ? "The server needs a key for this." : message;
    if (!needsKey) throw new Error(message);
    if (!ask || !(await askForKey(reason))) throw new Error(`${reason} Use the Key button.`);
  }
}

// Yields the data of each server-sent event as it arrives.
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const blocks = (rest + read.value).split("\n\n");
    rest = blocks.pop();
    yield* blocks.map((block) => JSON.parse(block.slice("data: ".length)));
  }
}

const names = new Intl.DisplayNames("en", { type: "language", languageDisplay: "standard" });

export function languageName(tag) {
  try {
    return names.of(tag);
  } catch {
    return tag;
  }
}

export const modelName = (model) => model.name ?? `Model ${model.model_id}`;

// Writes only a changed text, so that a refresh neither drops a selection nor repeats an alert.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
