// The same request as a curl command, and the buttons that copy it and the translation.

import { $, url } from "./dom.js";
import { keyFor } from "./keys.js";
import { item } from "./sentences.js";

export function showCommand() {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  $("curl").textContent = [
    `curl ${quoted(url("/translate"))}`,
    "-H 'Content-Type: application/json'",
    ...(keyFor(false) ? ['-H "Authorization: Bearer $KEY"'] : []),
    `-d ${quoted(JSON.stringify([item($("input").value || "Hello.")]))}`,
  ].join(" \\\n  ");
}

function copyOnClick(button, element) {
  const label = button.textContent;
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(element.textContent);
      button.textContent = "Copied";
    } catch {
      // A page on plain HTTP, other than localhost, has no clipboard object.
      getSelection().selectAllChildren(element);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = label), 1500);
  };
}

copyOnClick($("copy"), $("output"));
copyOnClick($("copy-curl"), $("curl"));
