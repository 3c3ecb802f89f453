// The user's annotations: saved in localStorage, and exported as a labels table.

import { downloadBlob, setNotice } from "./dom.js";

// This prefix and the values "yes" and "no" are a stored format.
const STORAGE_PREFIX = "eventsift-mark-";
export const annotations = new Map();

// If the browser denies storage, annotations last until the page is closed.
function accessStorage(callback) {
  try {
    callback(localStorage);
  } catch {
    setNotice("storage", "This browser cannot save annotations. Download them before you leave.", { isError: true });
  }
}

function getUnlabeledItems(event) {
  return Object.values(event.items).filter((item) => !item.is_read_only);
}

export function loadAnnotations(events) {
  accessStorage((storage) => {
    annotations.clear();
    for (const { id } of events.flatMap(getUnlabeledItems)) {
      const value = storage.getItem(STORAGE_PREFIX + id);
      if (value) annotations.set(id, value === "yes");
    }
  });
}

// `isPositive` is a boolean, or null to remove the annotation.
export function setAnnotation(id, isPositive) {
  if (isPositive === null) {
    annotations.delete(id);
    accessStorage((storage) => storage.removeItem(STORAGE_PREFIX + id));
  } else {
    annotations.set(id, isPositive);
    accessStorage((storage) => storage.setItem(STORAGE_PREFIX + id, isPositive ? "yes" : "no"));
  }
}

export function formatLabelRows(events) {
  return events.flatMap((event) =>
    getUnlabeledItems(event)
      .filter((item) => annotations.has(item.id))
      .map((item) => {
        const label = annotations.get(item.id) ? "positive" : "negative";
        return [item.csv_cell, event.csv_cell, label, ...(item.interval ?? ["", ""])].join(",");
      }),
  );
}

export function downloadLabels(events) {
  const lines = ["video,event,label,start_seconds,end_seconds", ...formatLabelRows(events), ""];
  downloadBlob(new Blob([lines.join("\n")], { type: "text/csv" }), "marks.csv");
}
