// Decides what to send while someone with a quota or a rate limit types.
//
// A sentence that is sent unfinished is paid for again when it is finished. So drafts go only while
// the text's cost, with that of finishing it, stays within twice its length. Anything more waits
// for the Translate button, or for a long pause, which doubles each time.

import { isRationed } from "./keys.js";

const FIRST_LONG_PAUSE_MS = 3000;

let spent = 0;
let overruns = 0;

const lengthOf = (sentences) => sentences.reduce((sum, sentence) => sum + sentence.length, 0);

export const longPause = () => FIRST_LONG_PAUSE_MS * 2 ** overruns;

export function startAnew() {
  spent = overruns = 0;
}

export function spend(sentences) {
  spent += lengthOf(sentences);
}

export function overrun() {
  overruns += 1;
}

// Gives those of a reading's missing sentences that may be sent now.
export function affordable({ missing, unfinished, found }) {
  if (!isRationed()) return missing;
  const left = 2 * lengthOf(found.parts) - spent;
  const finished = missing.filter((sentence) => sentence !== unfinished);
  const draft = missing.filter((sentence) => sentence === unfinished);
  if (lengthOf(finished) > left) return [];
  if (finished.length) overruns = 0;
  return lengthOf(finished) + 2 * lengthOf(draft) <= left ? missing : finished;
}
