// Shows how far the models' downloads have come. A pair's first translation waits for one.

import { $, fromTemplate, setFields } from "./dom.js";
import { modelName, onListing } from "./listing.js";

const megabytes = (bytes) => (bytes / 1e6).toFixed(1);

export function downloadText({ received, total }) {
  return total ? `${megabytes(received)} of ${megabytes(total)} MB` : `${megabytes(received)} MB`;
}

function line(model) {
  const element = fromTemplate("download-line");
  const { received, total } = model.download;
  setFields(element, { text: `Downloading ${modelName(model)}: ${downloadText(model.download)}` });
  if (total) element.querySelector("progress").value = received / total;
  return element;
}

onListing((models) => $("downloads").replaceChildren(...(models ?? []).filter((model) => model.download).map(line)));
