// The live page: which event and list it shows, and the server's state around them.

import { createButton, createElement, formatCount, formatNumber, getElement } from "../report/dom.js";
import { pageData, readSession, setNotice, writeSession } from "../report/dom.js";
import { addShortcuts, createShell, renderChoices } from "../report/shell.js";
import { createAuditPanel } from "./audit.js";
import { callApi, ConnectionError, request, toMoment } from "./client.js";
import { askForName, saveFile, showSaveDialog } from "./dialogs.js";
import { Feed } from "./feed.js";
import { LabelWriter, showError } from "./writer.js";

const TABS = { browse: "Browse", best: "Best first", suggested: "Most informative", labels: "Labels", audit: "Audit" };
const IDLE_POLL_MS = 1000;
const TRAINING_POLL_MS = 100;

// `query` is null, words, or an example: {video, interval, name}.
const view = readSession("view") ?? { event: null, tab: null, query: null };
let state = { labels_version: 0, events: [], ranking: null, audit: null };
let pollTimer;
let panelKey;

const shell = createShell({
  playbackFailure: "This browser cannot play H.264 video.",
  getThreshold: () => state.ranking?.threshold ?? Infinity,
  async setLabels(items, value, options) {
    if (view.event ?? (await createEvent())) writer.setLabels(view.event, items, value, options);
  },
  undo: () => writer.undo(),
  findSimilar: ({ video, interval, name }) => showView({ tab: "browse", query: { video, interval, name } }),
  loadChunk: async (item, index) => (await request(`videos/${item.video}/${index}`)).blob(),
  // An audit's questions are fixed.
  canMoveEdges: (item) => item.has_segments && view.tab !== "audit",
  moveEdges(item, interval) {
    if (item.label === null) shell.renderItem(Object.assign(item, { interval }));
    else writer.setLabels(view.event, [item], item.label, { interval });
  },
});
const writer = new LabelWriter(shell, () => (writer.pendingCount ? renderStatus() : pollState()));
const feed = new Feed(shell, writer, renderStatus);
const searchInput = createElement("input", { id: "search", type: "search", placeholder: "Search", ariaLabel: "Search by words" });
const renameButton = createButton("Rename", renameEvent, { id: "rename", className: "quiet" });
const rerankButton = createButton("Re-rank", () => showView({}, { restart: true }), { id: "rerank", title: "Restart this list from the latest detector (R)" });
const saveButton = createButton("Save…", () => showSaveDialog(view.event, writer.queue), { id: "save", className: "primary" });

async function createEvent() {
  const suggestion = typeof view.query === "string" ? view.query : "";
  const event = await askForName("Name the event", suggestion, (name) => callApi("event", { name }));
  if (event) showView({ event, tab: "browse" });
  return event;
}

async function renameEvent() {
  const submit = (name) => writer.queue.then(() => callApi("event", { event: view.event, name }));
  const event = await askForName("Rename the event", view.event, submit);
  if (!event) return;
  writer.clearHistory();
  showView({ event });
}

async function updateAudit(action) {
  try {
    await writer.queue;
    await callApi("audit", { event: view.event, action });
    showView({}, { restart: true });
  } catch (error) {
    showError(error.message);
  }
}

function createPanel() {
  const createHint = (...children) => createElement("p", { className: "muted" }, ...children);
  const { tab, query, event } = view;
  if (tab === "browse") {
    const clear = createButton("Show all", () => showView({ query: null }));
    if (typeof query === "string") return [createElement("div", { className: "row spread" }, createHint(`Closest to “${query}”`), clear)];
    if (query) return [createElement("div", { className: "row spread" }, createHint("More like ", createElement("bdi", {}, query.name)), clear)];
    return [createHint("A varied sample. Press Yes on one example to train a detector, or Similar to look for more.")];
  }
  if (tab === "labels") return [createHint("Your labels, with those that the detector suspects first. Press the other answer to correct one, or the same to remove it.")];
  if (!state.ranking && !(tab === "audit" && state.audit)) {
    const browse = createButton("Browse", () => showView({ tab: "browse" }), { className: "primary" });
    return [createHint("This event has no detector yet. Find one example, and press Yes."), createElement("p", {}, browse)];
  }
  if (tab !== "audit") return [];
  return createAuditPanel(state.audit, {
    start: () => updateAudit("start"),
    extend: () => updateAudit("extend"),
    saveModel: (threshold) => saveFile("audited.model", { kind: "audited-model", event, threshold }),
  });
}

function renderPanel() {
  const { tab, query, event } = view;
  const audit = tab === "audit" && state.audit && { ...state.audit, answer_count: null };
  const key = JSON.stringify([tab, query, event, tab !== "browse" && Boolean(state.ranking), audit]);
  if (key === panelKey) return;
  panelKey = key;
  const children = createPanel();
  getElement("panel").replaceChildren(...(children.length ? [createElement("div", { className: tab }, ...children)] : []));
}

function renderStatus() {
  const { ranking, audit } = state;
  let text = "";
  if (writer.pendingCount) text = "Saving…";
  else if (view.tab === "audit") text = audit?.question_count ? `${audit.answer_count} of ${audit.question_count} answered` : "";
  else if (ranking && !ranking.is_current) text = "Training…";
  else if (ranking?.threshold) text = `${formatNumber(ranking.detected_count)} more detected at ≥ ${ranking.threshold.toFixed(2)}`;
  getElement("status").textContent = text;
  const isRanked = view.tab === "best" || view.tab === "suggested";
  rerankButton.hidden = !isRanked || !ranking;
  rerankButton.disabled = Boolean(ranking?.is_current) && feed.list?.rankingVersion === ranking.version;
}

function renderNotices() {
  const { file_error, lost_count, ranking } = state;
  const createResolver = (text, restore) =>
    createButton(text, () => callApi("lost-labels", { restore }).then(pollState, (error) => showError(error.message)));
  const lostText = `Another program removed ${formatCount(lost_count ?? 0, "label")} that you made here from ${pageData.labels_name}.`;
  setNotice("file", file_error ? `Labels cannot be saved until the file is corrected. ${file_error}` : null, { isError: true });
  setNotice("lost", lost_count ? lostText : null, { actions: [createResolver("Restore", true), createResolver("Keep removed", false)] });
  setNotice("training", ranking?.error ? `The detector cannot be trained. ${ranking.error}` : null, { isError: true });
}

function renderState() {
  const describeEvent = ({ name, positive_count, negative_count }) => ({
    name,
    detail: `${formatNumber(positive_count)} / ${formatNumber(negative_count)}`,
    title: `${formatNumber(positive_count)} yes, ${formatNumber(negative_count)} no`,
    isCurrent: name === view.event,
    select: () => showView({ event: name }),
  });
  const describeTab = ([tab, name]) => ({ name, isCurrent: tab === view.tab, select: () => showView({ tab }) });
  const tabs = Object.entries(TABS).slice(0, view.event ? undefined : 1);
  const summary = [formatCount(pageData.video_count, "video"), pageData.labels_name];
  if (state.unmatched_count) summary.push(`${formatCount(state.unmatched_count, "label")} of other videos, such as ${state.unmatched[0]}, not used`);
  renderChoices("events", state.events.map(describeEvent));
  renderChoices("tabs", tabs.map(describeTab));
  getElement("summary").textContent = getElement("summary").title = summary.join(" · ");
  getElement("event").textContent = view.event ?? "What are you looking for?";
  document.title = view.event ? `${view.event} · eventsift` : "eventsift";
  renameButton.hidden = !view.event;
  saveButton.disabled = !state.events.some((event) => event.positive_count);
  renderPanel();
  renderStatus();
  renderNotices();
}

async function pollState() {
  const { event } = view;
  try {
    const next = await callApi("state", { event });
    setNotice("connection", null);
    // Responses can overtake each other.
    if (event === view.event && next.labels_version >= state.labels_version) applyState(next);
  } catch (error) {
    setNotice("connection", error.message, { isError: true });
    if (error instanceof ConnectionError) return;
  }
  clearTimeout(pollTimer);
  pollTimer = setTimeout(pollState, state.ranking?.is_current === false ? TRAINING_POLL_MS : IDLE_POLL_MS);
}

function applyState(next) {
  const previous = state;
  const getListKey = ({ labels_version, ranking, audit }) => [labels_version, ranking?.version, audit?.question_count].join();
  state = next;
  const event = state.events.find(({ name }) => name === view.event) ?? state.events[0];
  if (!feed.list || (event?.name ?? null) !== view.event) {
    return showView({ event: event?.name ?? null, tab: event ? (view.tab ?? (event.positive_count ? "best" : "browse")) : "browse" });
  }
  renderState();
  if (getListKey(state) !== getListKey(previous)) feed.refresh();
  if (view.tab === "audit" && state.audit?.estimates && previous.audit?.estimates === null) shell.grid.scroller.scrollTop = 0;
}

function showView(changes, options) {
  if ((changes.event ?? view.event) !== view.event) state = { ...state, ranking: null, audit: null };
  const { event, tab, query } = Object.assign(view, changes);
  writeSession("view", view);
  searchInput.value = typeof query === "string" ? query : "";
  renderState();
  feed.show({ event, tab, query: tab !== "browse" ? null : query?.name ? toMoment(query) : query }, options);
  pollState();
}

function initializeApp() {
  const form = createElement("form", { role: "search", hidden: !pageData.has_text_search }, searchInput);
  form.onsubmit = (submitEvent) => {
    submitEvent.preventDefault();
    showView({ tab: "browse", query: searchInput.value.trim() || null });
    searchInput.blur();
  };
  searchInput.addEventListener("keydown", ({ key }) => key === "Escape" && searchInput.blur());
  getElement("summary").after(form);
  getElement("actions").append(saveButton);
  getElement("events").after(createButton("+ New event", createEvent, { id: "new-event", className: "quiet" }));
  getElement("event").after(renameButton);
  getElement("status").after(rerankButton);
  getElement("advice").textContent = "Results that you have seen stay in place. Those further down come from the latest detector.";
  const findSimilar = () => shell.grid.requireSelection() && document.querySelector(".selected .similar").click();
  const selectTabs = Object.keys(TABS).map((tab, index) => [index + 1, () => view.event && showView({ tab })]);
  addShortcuts("list", "the five lists", Object.fromEntries(selectTabs));
  addShortcuts("list", "more like this", { m: findSimilar });
  if (pageData.has_text_search) addShortcuts("list", "search by words", { "/": () => searchInput.select() });
  addShortcuts("list", "restart the list from the latest detector", { r: () => showView({}, { restart: true }) });
  addShortcuts("list", "new event", { e: createEvent });
  addShortcuts("list", "save", { s: () => saveButton.click() });
  addShortcuts("player", "start, end the interval here", { i: () => shell.player.setEdge(0), o: () => shell.player.setEdge(1) });
  pollState();
}

initializeApp();
