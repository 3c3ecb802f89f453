// The grid of result cards: what each shows, which are in sight, and which one is selected.

import { createTimelineChart } from "./charts.js";
import { createButton, createElement, formatTime, getElement } from "./dom.js";

// A key labels a card only while this fraction of its thumbnails is in sight.
const MIN_VISIBLE_FRACTION = 0.75;

// Makes the Yes and No buttons in `container` call `setLabel` with a boolean, or null to remove the label.
export function bindLabelButtons(container, getItem, setLabel) {
  for (const [selector, value] of [[".positive", true], [".negative", false]]) {
    // The second click of a double click must not remove what the first one set.
    container.querySelector(selector).onclick = ({ detail }) => {
      if (getItem().label !== value) setLabel(value);
      else if (detail <= 1) setLabel(null);
    };
  }
}

export function renderLabelButtons(container, item) {
  container.dataset.label = item.label ?? "";
  for (const [selector, value] of [[".positive", true], [".negative", false]]) {
    Object.assign(container.querySelector(selector), { ariaPressed: item.label === value, disabled: item.is_read_only });
  }
}

export class ResultGrid {
  items = [];
  selected = null;
  scroller = getElement("scroller");
  #list = getElement("results");
  #cards = new WeakMap();
  #source;
  #play;

  // `source` is described in shell.js. `play` takes an item and optionally a time.
  constructor(source, play) {
    this.#source = source;
    this.#play = play;
  }

  // The cards of a common prefix of the old and new `items` are left in place.
  setItems(items) {
    const keptCount = this.items.findIndex((item, index) => item !== items[index]);
    const start = keptCount < 0 ? this.items.length : keptCount;
    for (const item of this.items.slice(start)) this.#cards.get(item).remove();
    for (const item of items.slice(start)) {
      if (!this.#cards.has(item)) this.#cards.set(item, this.#createCard(item));
      this.#list.append(this.#cards.get(item));
      this.render(item);
    }
    this.items = items;
    if (!items.includes(this.selected)) this.select(null);
  }

  render(item) {
    const card = this.#cards.get(item);
    if (!card) return;
    const getField = (className) => card.querySelector(`.${className}`);
    renderLabelButtons(card, item);
    getField("probability").textContent = item.probability?.toFixed(2) ?? "";
    getField("probability").classList.toggle("detected", item.probability >= this.#source.getThreshold());
    getField("note").textContent = item.note ?? "";
    getField("note").classList.toggle("suspect", item.note === "suspect");
    getField("time-range").textContent = item.interval?.map((seconds) => formatTime(seconds)).join("–") ?? "";
    getField("timeline").replaceChildren(createTimelineChart(item));
    const frames = getField("frames");
    if (!item.thumbnails || frames.querySelector("img")) return;
    const [best, ...others] = item.thumbnails;
    const thumbnails = best ? [best, ...others.toSorted((a, b) => a.seconds - b.seconds)] : [];
    frames.replaceChildren(...thumbnails.map((thumbnail) => this.#createThumbnail(item, thumbnail)));
    if (!best) frames.append(createElement("p", {}, item.error ?? "No thumbnails: the scored file is unavailable."));
  }

  select(item, { focus = true } = {}) {
    this.#cards.get(this.selected)?.classList.remove("selected");
    this.selected = item;
    const card = this.#cards.get(item);
    card?.classList.add("selected");
    if (!focus) return;
    card?.focus({ preventScroll: true });
    card?.scrollIntoView({ block: "nearest" });
  }

  // Returns the selected item if it is in sight. Otherwise selects the first that is, and returns null.
  requireSelection() {
    const visible = this.listVisible();
    if (visible.includes(this.selected)) return this.selected;
    this.select(visible[0] ?? this.listNearby(0)[0] ?? null);
    return null;
  }

  // Returns the newly selected item, if there is one `offset` cards on.
  moveSelection(offset) {
    const item = this.items[this.items.indexOf(this.selected) + offset];
    if (item) this.select(item);
    return item;
  }

  // Scrolls the row of `item` to the top, and selects it.
  scrollTo(item) {
    this.#cards.get(item).scrollIntoView({ block: "start" });
    this.select(item);
  }

  countColumns() {
    return getComputedStyle(this.#list).gridTemplateColumns.split(" ").length;
  }

  listVisible() {
    const view = this.scroller.getBoundingClientRect();
    return this.listNearby(0).filter((item) => {
      const { top, bottom, height } = this.#cards.get(item).querySelector(".frames").getBoundingClientRect();
      return Math.min(bottom, view.bottom) - Math.max(top, view.top) >= MIN_VISIBLE_FRACTION * Math.min(height, view.height);
    });
  }

  // Returns the items of which any part is in sight, or less than `margin` screens below.
  listNearby(margin) {
    const view = this.scroller.getBoundingClientRect();
    return this.items.filter((item) => {
      const { top, bottom } = this.#cards.get(item).getBoundingClientRect();
      return bottom > view.top && top < view.bottom + margin * view.height;
    });
  }

  #createCard(item) {
    const card = getElement("result").content.firstElementChild.cloneNode(true);
    card.querySelector(".name bdi").textContent = card.ariaLabel = item.name;
    card.querySelector(".name").title = item.path;
    card.addEventListener("focusin", () => this.select(item, { focus: false }));
    bindLabelButtons(card, () => item, (value) => this.#source.setLabels([item], value));
    const similar = card.querySelector(".similar");
    Object.assign(similar, { hidden: !this.#source.findSimilar, onclick: () => this.#source.findSimilar(item) });
    card.querySelector(".timeline").onclick = ({ clientX, currentTarget }) => {
      const { left, width } = currentTarget.getBoundingClientRect();
      this.#play(item, (item.duration_seconds * (clientX - left)) / width);
    };
    return card;
  }

  #createThumbnail(item, { seconds, url }) {
    const image = createElement("img", { src: url, alt: "" });
    const button = createButton(image, () => this.#play(item, seconds), { title: `Play from ${formatTime(seconds)}` });
    button.append(createElement("span", {}, formatTime(seconds)));
    return button;
  }
}
