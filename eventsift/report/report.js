// The static report: its results are in the page, and its annotations in the browser.

import { annotations, downloadLabels, formatLabelRows, loadAnnotations, setAnnotation } from "./annotations.js";
import { createPrecisionRecallChart } from "./charts.js";
import { createButton, createElement, createFigures, formatCount, formatNumber, formatPercent, getElement } from "./dom.js";
import { pageData, readSession, writeSession } from "./dom.js";
import { addShortcuts, createShell, renderChoices } from "./shell.js";

const ORDERS = { best: "Best first", suggested: "Most informative first" };
const { events } = pageData;
const view = { eventIndex: 0, order: "best" };
const scrollPositions = readSession("scroll") ?? {};
// Each entry has the [item, previous label] pairs of one change.
const undoStack = [];
const downloadButton = createButton("", () => downloadLabels(events), { id: "download", className: "primary" });
const clearButton = createButton("Clear annotations", clearAnnotations, { id: "clear", className: "quiet" });

const { grid, renderItem, showItem } = createShell({
  playbackFailure: "The file has moved, or this browser cannot play its format. `eventsift serve` plays every format.",
  getThreshold: () => events[view.eventIndex].threshold,
  setLabels(items, value) {
    const editable = items.filter((item) => !item.is_read_only);
    if (editable.length) undoStack.push(editable.map((item) => [item, item.label]));
    for (const item of editable) setAnnotation(item.id, value);
    renderAnnotations();
  },
  undo() {
    const entries = undoStack.pop() ?? [];
    for (const [item, label] of entries) setAnnotation(item.id, label);
    renderAnnotations();
    showItem(entries[0]?.[0]);
  },
});

function clearAnnotations() {
  if (!confirm("Clear the annotations of every event on this page?")) return;
  for (const id of [...annotations.keys()]) setAnnotation(id, null);
  renderAnnotations();
}

function renderAnnotations() {
  for (const item of events.flatMap((event) => Object.values(event.items))) {
    const label = item.is_read_only ? item.label : (annotations.get(item.id) ?? null);
    if (label !== item.label) renderItem(Object.assign(item, { label }));
  }
  const labelCount = formatLabelRows(events).length;
  downloadButton.textContent = `Download ${labelCount ? formatCount(labelCount, "label") : "labels"}`;
  downloadButton.disabled = clearButton.hidden = !labelCount;
  getElement("undo").disabled = !undoStack.length;
}

function explainMetrics() {
  const { label_count, held_out_label_count, knows_training_videos } = pageData;
  if (label_count === held_out_label_count) return "";
  if (!knows_training_videos) return "No precision or recall: this model does not record what it was trained on. Train it again.";
  return `The figures leave out ${formatCount(label_count - held_out_label_count, "label")} of videos that the model was trained on.`;
}

function renderOverview({ description, threshold, detected_count, held_out_count, metrics }) {
  const entries = [
    pageData.has_intervals
      ? ["intervals detected", formatNumber(detected_count)]
      : ["detected", `${formatNumber(detected_count)} of ${formatNumber(held_out_count)}`],
    ["threshold", threshold.toFixed(3)],
  ];
  if (metrics) {
    entries.push(
      ["average precision", formatPercent(metrics.average_precision)],
      ["precision", formatPercent(metrics.precision)],
      ["recall", formatPercent(metrics.recall)],
      ["held-out labels", `${formatNumber(metrics.positive_count)} yes, ${formatNumber(metrics.negative_count)} no`],
    );
    if (metrics.unscored_count) entries.push(["unscored positives (misses)", formatNumber(metrics.unscored_count)]);
  }
  const remarks = [description, explainMetrics()].filter(Boolean).map((text) => createElement("p", { className: "muted" }, text));
  getElement("panel").replaceChildren(
    createElement("div", {}, createFigures(entries), ...remarks),
    ...(metrics ? [createElement("figure", { id: "curve" }, createPrecisionRecallChart(metrics))] : []),
  );
}

function renderView(changes) {
  const { eventIndex, order } = Object.assign(view, changes);
  const event = events[eventIndex];
  const describeEvent = ({ name, detected_count }, index) => ({
    name,
    detail: formatNumber(detected_count),
    title: `${formatNumber(detected_count)} detected`,
    isCurrent: index === eventIndex,
    select: () => renderView({ eventIndex: index }),
  });
  const describeOrder = ([id, name]) => ({ name, isCurrent: id === order, select: () => renderView({ order: id }) });
  renderChoices("events", events.map(describeEvent));
  renderChoices("tabs", Object.entries(ORDERS).map(describeOrder));
  getElement("event").textContent = event.name;
  renderOverview(event);
  grid.setItems(event[order].map((index) => event.items[index]));
  getElement("list-footer").textContent = grid.items.length
    ? `${formatNumber(grid.items.length)} of ${formatCount(event.result_count, "result")} are listed. The scores file has them all.`
    : "There is no result without a label.";
  history.replaceState(null, "", `#${eventIndex + 1}-${order}`);
  grid.scroller.scrollTop = scrollPositions[location.hash] ?? 0;
}

function initializeReport() {
  const summary = [formatCount(pageData.video_count, "video"), formatCount(events.length, "event")];
  if (pageData.window_seconds) summary.push(`windows of ${pageData.window_seconds} s`);
  if (pageData.failed_count) summary.push(`${formatNumber(pageData.failed_count)} unreadable`);
  if (pageData.mean_average_precision !== null) summary.push(`held-out mAP ${formatPercent(pageData.mean_average_precision)}`);
  getElement("summary").textContent = summary.join(" · ");
  getElement("actions").append(clearButton, downloadButton);
  getElement("advice").textContent = "To train on your annotations, download them, and give that file to `train` as another --labels.";
  addShortcuts("list", "best first, most informative first", { 1: () => renderView({ order: "best" }), 2: () => renderView({ order: "suggested" }) });
  addShortcuts("list", "download the labels", { s: () => downloadButton.click() });
  grid.scroller.onscroll = () => {
    scrollPositions[location.hash] = grid.scroller.scrollTop;
    writeSession("scroll", scrollPositions);
  };
  // Another tab may change the annotations.
  window.onstorage = () => {
    loadAnnotations(events);
    renderAnnotations();
  };
  window.onstorage();
  const [, eventNumber, order] = location.hash.match(/^#(\d+)-(best|suggested)$/) ?? [];
  renderView(events[eventNumber - 1] ? { eventIndex: eventNumber - 1, order } : {});
}

// In Chromium, a file: page that reads localStorage too early finds it empty. Any round trip to the
// browser process is enough of a delay.
Promise.allSettled([navigator.locks?.query()]).then(initializeReport);
