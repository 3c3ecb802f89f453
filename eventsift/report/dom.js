// Elements and text. Names enter the DOM only as text nodes, never as markup.

export const getElement = (id) => document.getElementById(id);
export const pageData = JSON.parse(getElement("data").textContent);

export const clamp = (value, min, max) => Math.max(min, Math.min(max, value));
export const formatNumber = (number) => number.toLocaleString("en");
export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
export const formatPercent = (fraction, digits = 1) => (fraction === null ? "–" : `${(100 * fraction).toFixed(digits)}%`);

// `digits` is 0 or 1 decimals.
export function formatTime(seconds, digits = 0) {
  const tenths = Math.floor(10 * seconds + 0.01);
  const total = Math.floor(tenths / 10);
  const formatField = (value) => String(Math.floor(value) % 60).padStart(2, "0");
  const minutes = total < 3600 ? Math.floor(total / 60) : `${Math.floor(total / 3600)}:${formatField(total / 60)}`;
  return `${minutes}:${formatField(total)}${digits ? `.${tenths % 10}` : ""}`;
}

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function createButton(text, onclick, properties = {}) {
  return createElement("button", { type: "button", onclick, ...properties }, text);
}

// `entries` has a term, a value and optionally a remark for each figure.
export function createFigures(entries) {
  const createEntry = ([term, value, remark = ""]) =>
    createElement("div", {}, createElement("dt", {}, term), createElement("dd", {}, value, createElement("small", {}, remark)));
  return createElement("dl", {}, ...entries.map(createEntry));
}

export function downloadBlob(blob, name) {
  createElement("a", { href: URL.createObjectURL(blob), download: name }).click();
}

// Shows `text` until it is replaced under the same `id`, or null. `actions` are buttons.
export function setNotice(id, text, { actions = [], isError = false } = {}) {
  const existing = getElement(`notice-${id}`);
  if (existing?.firstChild.textContent === text) return;
  existing?.remove();
  if (text === null) return;
  const properties = { id: `notice-${id}`, className: isError ? "error" : "", role: isError ? "alert" : "status" };
  getElement("notices").append(createElement("div", properties, createElement("span", {}, text), ...actions));
  // Entering the top layer again puts the notices above an open dialog.
  getElement("notices").togglePopover(false);
  getElement("notices").togglePopover(true);
}

// What a reload keeps. A browser may deny storage, or run out of it.
export function readSession(key) {
  try {
    return JSON.parse(sessionStorage.getItem(location.pathname + key));
  } catch {
    return null;
  }
}

export function writeSession(key, value) {
  try {
    sessionStorage.setItem(location.pathname + key, JSON.stringify(value));
  } catch {
    // The reloaded page starts at the top.
  }
}
