// The files view. A file that the server has taken outlasts a reload, and so does its translation.

import { callForJson } from "./api.js";
import { choice } from "./choice.js";
import { cancel, collect, upload } from "./documents.js";
import { $, counted, create, fromTemplate, remember, remembered, setFields, sleep, warningLine, warnOnLeaving } from "./dom.js";
import { keyFor } from "./keys.js";
import { languageName } from "./languages.js";
import { watch } from "./listing.js";
import { options } from "./options.js";
import { newPlace, putOnShelf, removeFromShelf, takeFromShelf } from "./shelf.js";

const MAX_SHOWN_WARNINGS = 50;
const CANCEL_WAIT_MS = 1000;

const jobs = new Set();
// Files go one at a time, so that a dropped folder does not run into the server's limits.
let lastInLine = Promise.resolve();

export async function showFileKinds() {
  if ($("file-kinds").textContent) return;
  const settings = await callForJson("frontend/settings").catch(() => null);
  $("file-kinds").textContent = settings?.supportedFilesFormat.join(" ") ?? "";
}

function rememberJobs() {
  remember("files", JSON.stringify([...jobs].map((job) => job.saved).filter((saved) => saved.handle || saved.result)));
}

// A job that is under way gets a moment to cancel its document on the server.
export async function removeFiles() {
  await Promise.all([...jobs].map((job) => job.remove()));
  await Promise.race([lastInLine, sleep(CANCEL_WAIT_MS)]);
}

class Job {
  // Whether a reload now would lose the file or its translation.
  isAtRisk = false;
  #row = fromTemplate("file-row");
  #controller = new AbortController();

  // `saved` is what outlasts a reload: `name` and `about`, then the `handle`, and then the `result`.
  constructor(saved, file) {
    this.saved = saved;
    this.file = file;
    this.key = keyFor(false);
    jobs.add(this);
    setFields(this.#row, { name: saved.name, about: saved.about ?? "" });
    const [retry, remove] = this.#row.querySelectorAll("button");
    retry.hidden = !file;
    retry.onclick = () => this.start();
    remove.onclick = () => this.remove();
    $("file-list").prepend(this.#row);
  }

  start() {
    const { source, target } = choice();
    const chosen = { source, target, ...options() };
    if (this.file) this.saved = { name: this.file.name, about: target && `into ${languageName(target)}` };
    this.isAtRisk = Boolean(this.file);
    this.#show("working", { about: this.saved.about, status: "Waiting", error: "" });
    this.#row.querySelector("progress").removeAttribute("value");
    lastInLine = lastInLine.then(() => this.#run(chosen));
  }

  async #run(chosen) {
    const { signal } = this.#controller;
    const stopWatching = watch();
    try {
      signal.throwIfAborted();
      if (!this.saved.handle) await this.#upload(chosen);
      const { status, blob, name } = await collect(this.saved.handle, this.key, signal, (each) => this.#showProgress(each));
      const warnings = (status.warnings ?? []).slice(0, MAX_SHOWN_WARNINGS);
      const result = { name, place: newPlace(), status: { ...status, warnings } };
      Object.assign(this.saved, { handle: null, result });
      this.isAtRisk = !(await putOnShelf(result.place, blob));
      this.showResult(blob);
    } catch (error) {
      if (signal.aborted && this.saved.handle) await cancel(this.saved.handle, this.key);
      this.saved.handle = null;
      this.isAtRisk = false;
      this.#show("failed", { status: "", error: error.message });
    }
    stopWatching();
    rememberJobs();
  }

  // A cancel lets an upload end: only its handle can stop the translation, and so the charge.
  async #upload(chosen) {
    setFields(this.#row, { status: "Uploading" });
    this.saved.handle = await upload(this.file, chosen, (notice) => {
      this.#controller.signal.throwIfAborted();
      setFields(this.#row, { status: notice || "Uploading" });
    });
    this.key = keyFor(false);
    this.isAtRisk = false;
    rememberJobs();
  }

  #show(state, texts) {
    this.#row.dataset.state = state;
    setFields(this.#row, { ...texts, remove: state === "working" ? "Cancel" : "Remove" });
  }

  #showProgress({ status, progress, seconds_remaining: seconds }) {
    this.isAtRisk = status === "done";
    if (progress === undefined) return setFields(this.#row, { status: "Waiting" });
    this.#row.querySelector("progress").value = progress;
    const left = seconds ? `, about ${counted(seconds, "second")} left` : "";
    setFields(this.#row, { status: `${Math.floor(progress * 100)}%${left}` });
  }

  showResult(blob) {
    if (!blob) return this.#show("failed", { error: "This browser no longer has the translation." });
    const { name, status } = this.saved.result;
    const link = Object.assign(this.#row.querySelector("a"), { download: name, ariaLabel: `Download ${name}` });
    link.href = URL.createObjectURL(blob);
    link.onclick = () => void (this.isAtRisk = false);
    this.#show("done", { status: counted(status.billed_characters, "character") });
    showFileWarnings(this.#row, status);
  }

  async remove() {
    this.#controller.abort();
    this.#row.remove();
    URL.revokeObjectURL(this.#row.querySelector("a").href);
    jobs.delete(this);
    rememberJobs();
    if (this.saved.result) await removeFromShelf(this.saved.result.place);
  }
}

function showFileWarnings(row, { warnings, warning_counts: counts = {} }) {
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const lines = warnings.map((warning) => {
    // In a PDF, the member is a page. In a zip it is a path, which tells a reader nothing.
    const page = /^page \d+$/i.test(warning.member) ? `${warning.member.replace("page", "Page")}: ` : "";
    const place = warning.line ? `Line ${warning.line}: ` : page;
    return warningLine(warning, create("span", { className: "quotation" }, place, create("bdi", {}, warning.text ?? "")));
  });
  const which = warnings.length < total ? `, of which these are the first ${warnings.length}` : "";
  row.querySelector("summary").textContent = counted(total, "warning") + which;
  row.querySelector("ul").replaceChildren(...lines);
  row.querySelector("details").hidden = total === 0;
}

const add = (file) => new Job({ name: file.name }, file).start();
const carriesFiles = (event) => event.dataTransfer.types.includes("Files") && !document.querySelector("dialog[open]");

for (const saved of JSON.parse(remembered("files") ?? "[]")) {
  const job = new Job(saved);
  if (saved.result) takeFromShelf(saved.result.place).then((blob) => job.showResult(blob));
  else job.start();
}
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
  [...event.dataTransfer.files].forEach(add);
  location.hash = "#files";
});
warnOnLeaving(() => [...jobs].some((job) => job.isAtRisk));
