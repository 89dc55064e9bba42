// Languages' names and writing directions, from the browser's own tables.

const RIGHT_TO_LEFT_SCRIPTS = ["Adlm", "Arab", "Hebr", "Nkoo", "Rohg", "Syrc", "Thaa"];
// Matches a language's code in a message, such as 'zh-Hant'.
const QUOTED_TAG = /'([a-z]{2,3}(?:-\w+)*)'/g;

// A table takes far longer to make than to use, and a list may have a thousand models.
const tables = new Map();

// A model may have any string for a language, and `Intl` throws for one that is not a tag.
export function languageName(tag, inLanguage = "en") {
  try {
    if (!tables.has(inLanguage)) {
      const options = { type: "language", languageDisplay: "standard" };
      tables.set(inLanguage, new Intl.DisplayNames([inLanguage, "en"], options));
    }
    return tables.get(inLanguage).of(tag);
  } catch {
    return tag;
  }
}

// Gives what a language is called in each language that the browser knows, with and without its region.
export function namesOf(tag) {
  const letters = [..."abcdefghijklmnopqrstuvwxyz"];
  const known = Intl.DisplayNames.supportedLocalesOf(letters.flatMap((first) => letters.map((second) => first + second)));
  const tags = [tag, tag.split("-")[0]];
  return new Set([...known, tag, "zh-Hant"].flatMap((inLanguage) => tags.map((each) => languageName(each, inLanguage))));
}

// "auto" goes by a line's first letter, which is wrong for Arabic that begins with a Latin name.
export function direction(tag) {
  try {
    return RIGHT_TO_LEFT_SCRIPTS.includes(new Intl.Locale(tag).maximize().script) ? "rtl" : "auto";
  } catch {
    return "auto";
  }
}

// Rewrites the server's message about a language. The pickers already show what is supported.
export function withLanguageNames(message) {
  return message.split(" Supported: ")[0].replace(QUOTED_TAG, (_, tag) => languageName(tag));
}

export const pairName = (source, targets) => `${languageName(source)} → ${targets.map((tag) => languageName(tag)).join(", ")}`;
