// The dialogs that name an event, and that save files.

import { createButton, createElement, downloadBlob, pageData, setNotice } from "../report/dom.js";
import { request } from "./client.js";
import { showError } from "./writer.js";

function showDialog(id, title, ...children) {
  const heading = createElement("div", { className: "row" }, createElement("h2", {}, title));
  const dialog = createElement("dialog", { id, className: "form", closedBy: "any" }, heading, ...children);
  heading.append(createButton("Close", () => dialog.close(), { className: "quiet" }));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

// Asks for a name until `submit` accepts it. Resolves to the result of `submit`, or null if the user gives up.
export function askForName(title, value, submit) {
  const input = createElement("input", { value, required: true, autofocus: true, ariaLabel: "Event name", placeholder: "such as: dog jumps into water" });
  const message = createElement("p", { className: "invalid", role: "alert" });
  const form = createElement("form", { className: "row" }, input, createElement("button", { className: "primary" }, "OK"));
  const dialog = showDialog("name-dialog", title, form, message);
  input.select();
  let result = null;
  form.onsubmit = async (submitEvent) => {
    submitEvent.preventDefault();
    try {
      result = await submit(input.value);
      dialog.close();
    } catch (error) {
      message.textContent = error.message;
    }
  };
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(result)));
}

// Downloads the export that `body` asks for, after the label changes in `queue`.
export async function saveFile(name, body, queue) {
  setNotice(body.kind, `Preparing ${name}…`);
  try {
    await queue;
    downloadBlob(await (await request("api/export", body)).blob(), name);
  } catch (error) {
    showError(error.message);
  }
  setNotice(body.kind, null);
}

export function showSaveDialog(event, queue) {
  const choices = [
    ["model", "events.model", "The detectors of all events, as the train command makes them from these labels."],
    ["scores", "scores.csv", "Each video's probability of each event."],
    pageData.has_long_videos && ["intervals", "intervals.csv", "The intervals that show each event."],
    ["clips", "clips.zip", "This event's positives and its best 200 detections, as MP4 files."],
  ];
  const createChoice = ([kind, name, text]) => {
    const save = () => {
      dialog.close();
      saveFile(name, { kind, event }, queue);
    };
    return [createButton(name, save, { id: `save-${kind}`, autofocus: kind === "model" }), createElement("span", {}, text)];
  };
  const dialog = showDialog(
    "save-dialog",
    "Save",
    createElement("div", { className: "choices" }, ...choices.filter(Boolean).flatMap(createChoice)),
    createElement("p", { className: "muted" }, `Labels need no saving: each change is in ${pageData.labels_name} at once.`),
  );
}
