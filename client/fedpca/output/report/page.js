// Saves figures, and unfolds the page for printing.
"use strict";

const PNG_SCALE = 4;

function download(blob, name) {
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(blob);
  link.click();
}

async function asPng(drawing) {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(drawing) });
  await image.decode();
  const canvas = new OffscreenCanvas(image.width * PNG_SCALE, image.height * PNG_SCALE);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

function offerDownloads(figure) {
  const caption = figure.appendChild(document.createElement("figcaption"));
  for (const [ending, convert] of [["svg", (drawing) => drawing], ["png", asPng]]) {
    const button = caption.appendChild(document.createElement("button"));
    button.textContent = `Save ${ending.toUpperCase()}`;
    button.ariaLabel = `${button.textContent} of ${figure.dataset.name}`;
    button.onclick = async () => {
      const text = new XMLSerializer().serializeToString(figure.querySelector("svg"));
      const drawing = new Blob([text], { type: "image/svg+xml" });
      download(await convert(drawing), `${figure.dataset.name}.${ending}`);
    };
  }
}

document.querySelectorAll("figure").forEach(offerDownloads);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((each) => (each.open = true)));
