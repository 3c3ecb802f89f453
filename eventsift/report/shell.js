// What the report and the application share: navigation, keys, and labeling through a `source`.
//
// A source has setLabels(items, value, options), undo(), getThreshold() and playbackFailure. It may have
// findSimilar(item), loadChunk(item, index), canMoveEdges(item) and moveEdges(item, interval).

import { createButton, createElement, getElement } from "./dom.js";
import { ResultGrid } from "./grid.js";
import { Player } from "./player.js";

const KEY_NAMES = { " ": "Space", arrowleft: "←", arrowright: "→", arrowup: "↑", arrowdown: "↓", enter: "Enter" };
const shortcuts = { list: new Map(), player: new Map() };

// Binds `handlers`, by lowercase key, in `scope`: "list" or "player". `text` goes into the help, if there is one.
export function addShortcuts(scope, text, handlers) {
  for (const [key, handler] of Object.entries(handlers)) shortcuts[scope].set(key, handler);
  if (!text) return;
  const formatKey = (key) => KEY_NAMES[key] ?? key.toUpperCase().replace("SHIFT", "Shift");
  const keys = Object.keys(handlers).map((key) => createElement("kbd", {}, formatKey(key)));
  getElement(`${scope}-keys`).append(createElement("dt", {}, ...keys), createElement("dd", {}, text));
}

function handleKeyDown(keyEvent, player) {
  const { target, ctrlKey, metaKey, altKey, shiftKey } = keyEvent;
  const key = keyEvent.key.toLowerCase();
  const isOwnKey =
    target.matches("input:not([type=range])") ||
    (target.matches("input") && key.startsWith("arrow")) ||
    (target.matches("button") && (key === "enter" || (key === " " && !player.isOpen)));
  const isModified = altKey || ((ctrlKey || metaKey) && (key !== "z" || shiftKey));
  if (isOwnKey || isModified || document.querySelector("dialog[open]:not(#player)")) return;
  const handlers = shortcuts[player.isOpen ? "player" : "list"];
  const handler = (shiftKey && handlers.get(`shift+${key}`)) || handlers.get(key);
  if (!handler) return;
  keyEvent.preventDefault();
  // Key repeat must not label results that the user has not reviewed.
  if (!(keyEvent.repeat && "ynu".includes(key))) handler();
}

// Renders one button for each of `entries`, of {name, detail, isCurrent, select}, and keeps the focus.
export function renderChoices(id, entries) {
  const buttons = [...getElement(id).children];
  for (const button of buttons.slice(entries.length)) button.remove();
  entries.forEach(({ name, detail = "", title = "", isCurrent, select }, index) => {
    const button = buttons[index] ?? getElement(id).appendChild(createButton(createElement("bdi", {}), null));
    if (!buttons[index]) button.append(createElement("small", {}));
    if (isCurrent && button.ariaCurrent !== "true") button.scrollIntoView({ block: "nearest", inline: "nearest" });
    Object.assign(button, { title, ariaCurrent: isCurrent, onclick: select });
    button.firstChild.textContent = name;
    button.lastChild.textContent = detail;
  });
}

function selectNextEvent(offset) {
  const buttons = [...getElement("events").children];
  const index = buttons.findIndex((button) => button.ariaCurrent === "true");
  buttons.at((index + offset) % buttons.length)?.click();
}

// Returns the grid and the player, whose keys and buttons act on `source`.
export function createShell(source) {
  const play = (item, seconds) => {
    grid.select(item);
    player.open(item, seconds);
  };
  const playNext = (offset) => {
    const item = grid.moveSelection(offset);
    if (item) player.open(item);
    return item;
  };
  const labelPlaying = (value) => {
    source.setLabels([player.item], value);
    if (value !== null && !playNext(1)) player.close();
  };
  const grid = new ResultGrid(source, play);
  const player = new Player(source, (value) => source.setLabels([player.item], value));

  const withSelection = (action) => () => grid.requireSelection() && action(grid.selected);
  const move = (getOffset) => withSelection(() => grid.moveSelection(getOffset()));
  const label = (value) =>
    withSelection((item) => {
      source.setLabels([item], value);
      if (value !== null) grid.moveSelection(1);
    });
  const labelPage = (value) => {
    const visible = grid.listVisible();
    // A result without thumbnails has not been reviewed.
    const [loaded, loading] = [true, false].map((x) => visible.filter((item) => Boolean(item.thumbnails) === x));
    const items = loaded.filter((item) => item.label === null && item.thumbnails.length);
    if (items.length) source.setLabels(items, value, { overwrite: false });
    const next = loading[0] ?? grid.items[grid.items.indexOf(visible.at(-1)) + 1];
    if (next && visible.length) grid.scrollTo(next);
  };
  const showHelp = () => getElement("help").showModal();

  addShortcuts("list", "next, previous result; arrows move too", { j: move(() => 1), k: move(() => -1) });
  addShortcuts("list", null, {
    arrowright: move(() => 1),
    arrowleft: move(() => -1),
    arrowdown: move(() => grid.countColumns()),
    arrowup: move(() => -grid.countColumns()),
    "?": showHelp,
  });
  addShortcuts("list", "yes, no", { y: label(true), n: label(false) });
  addShortcuts("list", "yes, no for all unlabeled in sight", { "shift+y": () => labelPage(true), "shift+n": () => labelPage(false) });
  addShortcuts("list", "remove the label", { u: label(null) });
  addShortcuts("list", "undo", { z: () => source.undo() });
  addShortcuts("list", "play", { p: withSelection(play), " ": withSelection(play), enter: withSelection(play) });
  addShortcuts("list", "previous, next event", { h: () => selectNextEvent(-1), l: () => selectNextEvent(1) });
  addShortcuts("player", "yes, no, and play the next result", { y: () => labelPlaying(true), n: () => labelPlaying(false) });
  addShortcuts("player", "next, previous result", { j: () => playNext(1), k: () => playNext(-1) });
  addShortcuts("player", "pause", { " ": () => player.togglePause() });
  addShortcuts("player", "back, forward 1 s", { arrowleft: () => player.skip(-1), arrowright: () => player.skip(1) });
  addShortcuts("player", "sound", { a: () => player.toggleSound() });
  addShortcuts("player", "close; Esc does too", { p: () => player.close() });
  addShortcuts("player", null, { u: () => labelPlaying(null), z: () => source.undo() });
  document.onkeydown = (keyEvent) => handleKeyDown(keyEvent, player);
  getElement("show-help").onclick = showHelp;
  // A double click would label a second page unseen.
  getElement("page-positive").onclick = ({ detail }) => detail > 1 || labelPage(true);
  getElement("page-negative").onclick = ({ detail }) => detail > 1 || labelPage(false);
  getElement("undo").onclick = () => source.undo();
  getElement("previous").onclick = () => playNext(-1);
  getElement("next").onclick = () => playNext(1);
  getElement("player").addEventListener("close", () => player.isOpen || grid.select(grid.selected));

  return {
    grid,
    player,
    renderItem(item) {
      grid.render(item);
      if (player.isOpen && player.item === item) player.render();
    },
    // Brings `item` into sight, if it is listed.
    showItem(item) {
      if (!grid.items.includes(item)) return;
      if (player.isOpen && player.item !== item) play(item);
      else grid.select(item);
    },
  };
}
