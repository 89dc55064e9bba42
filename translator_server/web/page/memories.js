// The memories view: import, export, and a look at a memory's sentences.

import { CallError, call, callForJson } from "./api.js";
import { $, counted, create, setText, showDialog, sleep } from "./dom.js";
import { pairName } from "./languages.js";
import { LibraryView, addLine } from "./library.js";

const POLL_MS = 500;
const ROOT = "v3/translation_memories";

export const memoriesView = new LibraryView("memories", (card, memory) => {
  const pair = memory.source_language ? pairName(memory.source_language, memory.target_languages) : "";
  addLine(card, { pair, count: counted(memory.segment_count, "sentence"), action: "Search" }, () => browse(memory));
  const onclick = () => memoriesView.act(() => exportMemory(memory));
  card.querySelector(".actions").prepend(create("button", { type: "button", onclick }, "Export TMX"));
});

const setStatus = (text) => setText($("memories-status"), text);
// Behind a proxy, the server may not know its own host and prefix.
const besidePage = (link) => link.slice(link.indexOf(ROOT));

async function resultOf(job, admin) {
  for (;;) {
    const [result] = (await callForJson(`${ROOT}/jobs/${job.job_id}`, { admin })).results;
    if (result.status === "failed") throw new CallError(result.error.message);
    if (result.status === "completed") return result;
    await sleep(POLL_MS);
  }
}

async function importMemory(file) {
  if (!file.size) throw new Error(`${file.name} is empty.`);
  const json = {
    source_file: { file_name: file.name, content_length: file.size },
    parameters: { display_name: file.name.replace(/(?<=.)\.tmx$/i, "") },
  };
  try {
    const job = await callForJson(`${ROOT}/import`, { method: "POST", json, ask: true, onWait: setStatus });
    setStatus(`Importing ${file.name}…`);
    await call(besidePage(job.upload_url), { method: "PUT", body: file });
    const { skipped_segment_count: skipped } = await resultOf(job, false);
    setStatus(`Imported ${file.name}${skipped ? `, but for ${counted(skipped, "unit")} that could not be used` : ""}.`);
  } catch (error) {
    setStatus("");
    throw error;
  }
}

async function exportMemory(memory) {
  const job = await callForJson(`${memory.address}/export`, { method: "POST", admin: true, ask: true, onWait: setStatus });
  const { download_url: link } = await resultOf(job, true);
  create("a", { href: besidePage(link), download: "" }).click();
}

function browse(memory) {
  let searching = null;
  async function search() {
    searching?.abort();
    const { signal } = (searching = new AbortController());
    const query = new URLSearchParams({ filter_text: $("memory-search").value.trim() });
    try {
      const found = await callForJson(`${memory.address}/segments?${query}`, { admin: true, signal });
      $("memory-sentences").replaceChildren(...found.segments.flatMap(rowsOf));
      const some = found.next_page_cursor ? "These are the first. Search for others." : "";
      setText($("memory-note"), found.segments.length ? some : "There is no such sentence.");
    } catch (error) {
      if (!signal.aborted) setText($("memory-note"), error.message);
    }
  }
  $("memory-title").textContent = memory.name;
  $("memory-sentences").replaceChildren();
  $("memory-search").value = "";
  $("memory-search").oninput = search;
  search();
  showDialog($("memory-dialog"));
}

function rowsOf({ source_text: text, source_language: language, targets }) {
  const cell = (words, lang) => create("td", { dir: "auto", lang }, words);
  return targets.map((each) => create("tr", {}, cell(text, language), cell(each.target_text, each.target_language)));
}

// Enter would press the form's only button, which closes it.
$("memory-search").onkeydown = (event) => {
  if (event.key === "Enter") event.preventDefault();
};
$("import-memory").onclick = () => $("memory-file").click();
$("memory-file").onchange = (event) => {
  const [file] = event.target.files;
  event.target.value = "";
  if (file) memoriesView.act(() => importMemory(file));
};
