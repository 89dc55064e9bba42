// The usage view: this month's use and limits of the user's key or, for an admin, of every key.

import { callForJson } from "./api.js";
import { $, fromTemplate, setFields, setText, url } from "./dom.js";

const MONTH = new Intl.DateTimeFormat("en", { month: "long", year: "numeric", timeZone: "UTC" });
const number = (count) => count.toLocaleString("en");

export async function showUsage() {
  try {
    const usage = await callForJson(url("/usage"), { admin: true });
    setText($("usage-month"), `${MONTH.format(new Date(usage.month))} (UTC)`);
    $("usage-list").replaceChildren(...(usage.keys?.length ? usage.keys : [usage]).map(card));
    setText($("usage-error"), usage.warning ?? "");
  } catch (error) {
    $("usage-list").replaceChildren();
    setText($("usage-error"), error.message);
  }
}

function card({ name, characters, requests, characters_per_month: quota, requests_per_minute: rate }) {
  const element = fromTemplate("usage-card");
  setFields(element, {
    name: name ?? "Without a key",
    characters: quota === null ? number(characters) : `${number(characters)} of ${number(quota)}`,
    requests: number(requests),
    rate: rate === null ? "None" : `${number(rate)} a minute`,
  });
  const bar = element.querySelector("progress");
  bar.hidden = !quota;
  if (quota) bar.value = characters / quota;
  return element;
}
