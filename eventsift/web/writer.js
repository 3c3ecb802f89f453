// Label changes: shown at once, sent one at a time in order, and taken back if they cannot be saved.

import { createButton, formatCount, getElement, setNotice } from "../report/dom.js";
import { callApi, toMoment } from "./client.js";

export function showError(text) {
  setNotice("error", text, { isError: true, actions: [createButton("Dismiss", () => setNotice("error", null))] });
}

export class LabelWriter {
  // It resolves when all changes so far are saved or have failed.
  queue = Promise.resolve();
  count = 0;
  pendingCount = 0;
  #undoStack = [];
  #shell;
  #onChange;

  // `onChange` is called when a change starts, and when it ends.
  constructor(shell, onChange) {
    [this.#shell, this.#onChange] = [shell, onChange];
    addEventListener("beforeunload", (event) => this.pendingCount && event.preventDefault());
  }

  // With `interval`, the label of the one item moves there.
  setLabels(event, items, value, { overwrite = true, interval } = {}) {
    const previous = items.map(({ label, interval, probability }) => ({ label, interval, probability }));
    const changes = items.map((item) => (interval ? { video: item.video, interval, previous: toMoment(item), value } : { ...toMoment(item), value }));
    const revert = () => items.forEach((item, index) => this.#shell.renderItem(Object.assign(item, previous[index])));
    for (const item of items) this.#shell.renderItem(Object.assign(item, { label: value, probability: null }, interval && { interval }));
    this.#enqueue(async () => {
      try {
        const editId = await callApi("labels", { event, changes, overwrite });
        this.#undoStack.push({ editId, revert, item: items[0] });
      } catch (error) {
        revert();
        throw new Error(`${formatCount(items.length, "label")} could not be saved. ${error.message}`);
      }
    });
  }

  undo() {
    this.#enqueue(async () => {
      const entry = this.#undoStack.at(-1);
      if (!entry) return;
      await callApi("undo", { edit_id: entry.editId });
      this.#undoStack.pop();
      entry.revert();
      this.#shell.showItem(entry.item);
    });
  }

  clearHistory() {
    this.#undoStack = [];
    getElement("undo").disabled = true;
  }

  #enqueue(write) {
    this.count++;
    this.pendingCount++;
    this.#onChange();
    this.queue = this.queue
      .then(write)
      .catch((error) => showError(error.message))
      .then(() => {
        this.pendingCount--;
        getElement("undo").disabled = !this.#undoStack.length;
        this.#onChange();
      });
  }
}
