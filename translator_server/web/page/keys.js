// The keys of this tab, and whose they are. The admin key is kept apart, for admin calls alone.

import { $, remember, remembered, setText, showDialog, url } from "./dom.js";

const keys = { api: remembered("key") ?? "", admin: remembered("adminKey") ?? "" };
const listeners = [];
// What the server says of the API key's owner, with its limits.
let owner = null;
let isApiKeyRefused = false;
let pendingDialog = null;

export const keyFor = (isAdminCall) => (isAdminCall && keys.admin) || keys.api;
export const hasAdminKey = () => keys.admin !== "";
export const isRationed = () => Boolean(owner?.characters_per_month || owner?.requests_per_minute);
export const onKeyChange = (listener) => listeners.push(listener);

// Resolves to the usage of a key's owner, or to null if the server refuses the key.
async function ownerOf(key) {
  const response = await fetch(url("/usage"), { headers: key ? { Authorization: `Bearer ${key}` } : {} });
  if (response.status === 401 || response.status === 403) return null;
  if (!response.ok) throw new Error(`The server answered with status ${response.status}.`);
  return response.json();
}

export const isAccepted = async (key) => (await ownerOf(key).catch(() => true)) !== null;

export async function showOwner() {
  try {
    owner = await ownerOf(keys.api);
    isApiKeyRefused = owner === null;
  } catch {
    // While the server is away, the last answer stands.
  }
  const names = [owner?.name, keys.admin && "admin"].filter(Boolean);
  setText($("key-owner"), [...new Set(names)].join(" + ") || "Key");
  $("sign-out").hidden = !keys.api && !keys.admin;
  $("forget-admin-key").hidden = !keys.admin;
}

async function setKeys(changes) {
  Object.assign(keys, changes);
  remember("key", keys.api);
  remember("adminKey", keys.admin);
  await showOwner();
  for (const listener of listeners) listener();
}

// Resolves to whether the server has accepted a key. Calls that overlap share one dialog.
export function askForKey(reason, needsAdmin = false) {
  if (pendingDialog) return pendingDialog;
  $("key-reason").textContent = reason;
  $("key").value = $("key-error").textContent = "";
  $("key-form").onsubmit = async (event) => {
    if (event.submitter.value !== "save") return;
    event.preventDefault();
    try {
      await accept($("key").value.trim(), needsAdmin);
      $("key-dialog").close("save");
    } catch (error) {
      $("key-error").textContent = error instanceof TypeError ? "The server cannot be reached." : error.message;
      $("key").select();
    }
  };
  pendingDialog = showDialog($("key-dialog")).finally(() => (pendingDialog = null));
  return pendingDialog;
}

async function accept(key, needsAdmin) {
  const found = await ownerOf(key);
  // A server that needs no API key answers to any, and names no owner.
  if (!found?.name) throw new Error("This server does not know that key.");
  const isAdmin = "keys" in found;
  if (needsAdmin && !isAdmin) throw new Error("That is not an admin key.");
  if (!isAdmin) return setKeys({ api: key });
  // Someone who has only the admin key, and was asked for a key to translate with, uses it for both.
  return setKeys(isApiKeyRefused && !needsAdmin ? { api: key, admin: key } : { admin: key });
}

$("set-key").onclick = () => askForKey("An API key translates. An admin key manages the server.");
$("forget-admin-key").onclick = () => setKeys({ api: keys.api === keys.admin ? "" : keys.api, admin: "" });
