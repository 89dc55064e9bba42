// The files view. It uses DeepL's routes for documents, because those report progress.

import { call, callForJson } from "./api.js";
import { choice } from "./choice.js";
import { $, counted, create, fromTemplate, setFields, sleep, warningLine } from "./dom.js";
import { languageName } from "./languages.js";
import { watch } from "./listing.js";

const POLL_MS = 500;
const MAX_SHOWN_WARNINGS = 50;
// Matches the name in a Content-Disposition header, as in `filename*=UTF-8''%C3%A4.de.txt`.
const ENCODED_NAME = /filename\*=UTF-8''([^;]+)$/;
// Matches a name that is all ASCII, as in `filename="my notes.de.txt"`.
const PLAIN_NAME = /filename="?(.*?)"?$/;

// Files go one at a time, so that a dropped folder does not run into the server's limits.
let lastInLine = Promise.resolve();
let unfinished = 0;

export async function showFileKinds() {
  const settings = await callForJson("frontend/settings").catch(() => null);
  $("file-kinds").textContent = settings?.supportedFilesFormat.join(" ") ?? "";
}

function add(file) {
  const row = fromTemplate("file-row");
  setFields(row, { name: file.name });
  row.querySelector("button").onclick = () => enqueue(file, row);
  $("file-list").prepend(row);
  enqueue(file, row);
}

function enqueue(file, row) {
  const chosen = choice();
  const about = chosen.target && `into ${languageName(chosen.target)}`;
  setFields(row, { about, status: "Waiting", error: "" });
  row.dataset.state = "working";
  row.querySelector("progress").removeAttribute("value");
  unfinished += 1;
  lastInLine = lastInLine.then(async () => {
    const stopWatching = watch();
    try {
      await translateFile(file, chosen, row);
      row.dataset.state = "done";
    } catch (error) {
      setFields(row, { status: "", error: error.message });
      row.dataset.state = "failed";
    }
    stopWatching();
    unfinished -= 1;
  });
}

async function translateFile(file, chosen, row) {
  setFields(row, { status: "Uploading" });
  const handle = await upload(file, chosen);
  const address = `v2/document/${handle.document_id}`;
  const options = { method: "POST", json: { document_key: handle.document_key } };
  let status = await callForJson(address, options);
  while (status.status === "queued" || status.status === "translating") {
    showProgress(row, status);
    await sleep(POLL_MS);
    // The server goes on with the file while the network is away.
    status = await callForJson(address, options).catch((error) => {
      if (error.isOutage) return status;
      throw error;
    });
  }
  if (status.status === "error") throw new Error(status.error_message);
  await offerDownload(row, await call(`${address}/result`, options));
  setFields(row, { status: counted(status.billed_characters, "character") });
  showFileWarnings(row, status);
}

async function upload(file, { source, target, glossary }) {
  // A browser reports a folder that it cannot send as a network error.
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error("This cannot be read. If it is a folder, drop the files in it.");
  });
  const body = new FormData();
  body.set("file", file);
  body.set("source_lang", source || "auto");
  // The route needs a target, which a model with no known languages then ignores.
  body.set("target_lang", target || "translated");
  if (glossary) body.set("glossary_id", glossary);
  return callForJson("v2/document", { method: "POST", body, ask: true });
}

function showProgress(row, { progress, seconds_remaining: seconds }) {
  if (progress === undefined) return setFields(row, { status: "Waiting" });
  row.querySelector("progress").value = progress;
  const left = seconds ? `, about ${counted(seconds, "second")} left` : "";
  setFields(row, { status: `${Math.floor(progress * 100)}%${left}` });
}

async function offerDownload(row, response) {
  const disposition = response.headers.get("Content-Disposition");
  const encoded = ENCODED_NAME.exec(disposition);
  const link = row.querySelector("a");
  link.download = encoded ? decodeURIComponent(encoded[1]) : PLAIN_NAME.exec(disposition)[1];
  // With its own type, a translated web page that is opened in a tab would run as one of ours.
  link.href = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
  link.ariaLabel = `Download ${link.download}`;
}

function showFileWarnings(row, { warnings = [], warning_counts: counts = {} }) {
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const shown = warnings.slice(0, MAX_SHOWN_WARNINGS);
  const lines = shown.map((warning) => {
    const place = warning.line ? `Line ${warning.line}: ` : "";
    return warningLine(warning, create("span", { className: "quotation" }, place, create("bdi", {}, warning.text ?? "")));
  });
  const which = shown.length < total ? `, of which these are the first ${shown.length}` : "";
  row.querySelector("summary").textContent = counted(total, "warning") + which;
  row.querySelector("ul").replaceChildren(...lines);
  row.querySelector("details").hidden = total === 0;
}

const carriesFiles = (event) => event.dataTransfer.types.includes("Files") && !document.querySelector("dialog[open]");

$("file-input").onchange = (event) => {
  [...event.target.files].forEach(add);
  event.target.value = "";
};
addEventListener("dragover", (event) => {
  if (carriesFiles(event)) event.preventDefault();
});
addEventListener("drop", (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  location.hash = "#files";
  [...event.dataTransfer.files].forEach(add);
});
addEventListener("beforeunload", (event) => {
  if (unfinished) event.preventDefault();
});
