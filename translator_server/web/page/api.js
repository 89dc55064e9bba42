// Calls to the server, and the key that they carry.

export const $ = (id) => document.getElementById(id);
export const url = (path) => new URL(document.documentElement.dataset.root + path, location).href;

let key = remembered("key") ?? "";
let asking = null;

export const hasKey = () => key !== "";

// A browser that blocks storage throws on any use of it.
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
    // It then lasts until the page is left.
  }
}

// Resolves to whether a key was given. Callers at the same time share one dialog.
export function askForKey(reason) {
  asking ??= new Promise((resolve) => {
    const dialog = $("key-dialog");
    $("key-reason").textContent = reason;
    $("key").value = "";
    dialog.returnValue = "";
    dialog.onclose = () => {
      const saved = dialog.returnValue === "save";
      if (saved) remember("key", (key = $("key").value.trim()));
      asking = null;
      resolve(saved);
    };
    dialog.showModal();
  });
  return asking;
}

// Throws the server's own message. With `ask`, a refused key is asked for and the call repeated.
export async function call(path, { ask = true, ...options } = {}) {
  for (;;) {
    const headers = hasKey() ? { Authorization: `Bearer ${key}` } : {};
    const response = await fetch(url(path), { ...options, headers }).catch((error) => {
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

// The data of each server-sent event, as it arrives.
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

// Leaves equal text alone, so that a refresh does not drop a selection or repeat an alert.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
