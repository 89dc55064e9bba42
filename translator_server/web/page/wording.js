// Rewords the server's errors, which are written for programmers, for those who use the page.

import { withLanguageNames } from "./languages.js";

// Matches what only a programmer or an operator can act on: a config's key, a flag, a route or a command.
const TECHNICAL = /[a-z]_[a-z]|--[a-z]|(?:GET|POST) \/|pip install|apt-get|Run with -d/;
// Matches the refusal of a large body, and its limit in bytes.
const TOO_LARGE = /^This route takes a body of (\d+) bytes/;
const SIZE = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

export function inPlainWords(message, code) {
  if (code === "unsupported_language") return withLanguageNames(message);
  const bytes = TOO_LARGE.exec(message)?.[1];
  if (bytes) return `This server takes ${SIZE.format(bytes / 2 ** 20)} MB at a time. Split this into smaller parts.`;
  // The first sentence gives the cause. Each later one gives a remedy, or several with "or".
  const [cause, ...sentences] = message.split(/(?<=\.) (?=[A-Z])/);
  const remedies = sentences.map(withoutTechnical).filter(Boolean);
  if (sentences.length && !remedies.length && code && code !== "not_found") remedies.push("Ask whoever runs this server.");
  return [cause, ...remedies].join(" ");
}

function withoutTechnical(sentence) {
  if (!TECHNICAL.test(sentence)) return sentence;
  const [first] = sentence.split(/,? or /);
  return TECHNICAL.test(first) ? "" : `${first}.`;
}
