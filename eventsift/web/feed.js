// The live list. What the user has seen stays in place, and what follows comes from the latest ranking.

import { getElement, readSession, writeSession } from "../report/dom.js";
import { callApi, createThumbnailLoader, toMoment } from "./client.js";

const BATCH_SIZE = 24;
const MIN_UNSEEN_COUNT = 8;
const PRELOADED_SCREENS = 0.7;

const getMomentKey = (item) => JSON.stringify(toMoment(item));

export class Feed {
  // The list in sight: {items, seenCount, scrollTop, hasMore, rankingVersion}, the last for its first results.
  list = null;
  #lists = new Map(readSession("lists"));
  #loadingLists = new WeakSet();
  #request = null;
  #shell;
  #writer;
  #onChange;
  #loadThumbnails;

  // `writer` has the queue of label changes. `onChange` is called after each update of the list.
  constructor(shell, writer, onChange) {
    [this.#shell, this.#writer, this.#onChange] = [shell, writer, onChange];
    const { grid } = shell;
    this.#loadThumbnails = createThumbnailLoader(() => grid.listNearby(PRELOADED_SCREENS), shell.renderItem);
    grid.scroller.onscroll = window.onresize = () => this.#handleScroll();
    addEventListener("pagehide", () => {
      const strip = (list) => ({ ...list, items: list.items.map(({ thumbnails, error, ...item }) => item) });
      writeSession("lists", [...this.#lists].filter(([, list]) => list.scrollTop).map(([key, list]) => [key, strip(list)]));
    });
  }

  // Shows the list for `request`: {event, tab, query}. It continues where the user left it, unless `restart` is set.
  show(request, { restart = false } = {}) {
    // Browsing is the same for every event, so that a new event can be labeled where the user found it.
    const key = JSON.stringify(request.tab === "browse" ? request.query : request);
    const saved = this.#lists.get(key);
    const isKept = !restart && saved && (saved.scrollTop > 0 || saved === this.list);
    this.list = isKept ? saved : { items: [], seenCount: 0, scrollTop: 0, hasMore: true };
    this.#lists.set(key, this.list);
    this.#request = request;
    this.#shell.grid.setItems(this.list.items);
    this.#shell.grid.scroller.scrollTop = this.list.scrollTop;
    this.#loadThumbnails();
    this.refresh();
  }

  async refresh() {
    const { list } = this;
    if (!list) return;
    list.isStale = true;
    if (this.#loadingLists.has(list)) return;
    this.#loadingLists.add(list);
    try {
      while (list === this.list && list.isStale) await this.#update(list);
    } catch (error) {
      Object.assign(list, { error: error.message, hasMore: false });
    }
    this.#loadingLists.delete(list);
    if (list === this.list) this.#handleScroll();
    this.#renderFooter();
  }

  async #update(list) {
    const { grid, renderItem } = this.#shell;
    this.#renderFooter();
    await this.#writer.queue;
    if (list !== this.list) return;
    list.isStale = false;
    const [kept, writeCount, request] = [list.items.slice(0, this.#countSeen()), this.#writer.count, this.#request];
    const count = request.tab === "audit" ? 240 : BATCH_SIZE;
    const response = await callApi("results", { ...request, kept: kept.map(toMoment), count });
    if (list !== this.list) return;
    // The user has labeled or scrolled meanwhile, and the response would overwrite that.
    if (writeCount !== this.#writer.count || this.#countSeen() > kept.length || request !== this.#request) {
      list.isStale = true;
      return;
    }
    const unseen = new Map(list.items.slice(kept.length).map((item) => [getMomentKey(item), item]));
    const items = response.items.map((item) => Object.assign(unseen.get(getMomentKey(item)) ?? {}, item));
    if (!kept.length) list.rankingVersion = response.ranking_version;
    kept.forEach((item, index) => Object.assign(item, response.kept[index]));
    Object.assign(list, { items: [...kept, ...items], hasMore: response.has_more, error: null });
    grid.setItems(list.items);
    list.items.forEach(renderItem);
    this.#onChange();
  }

  #countSeen() {
    const { list } = this;
    const last = this.#shell.grid.listNearby(0).at(-1);
    return (list.seenCount = Math.max(list.seenCount, list.items.indexOf(last) + 1));
  }

  #handleScroll() {
    const { list } = this;
    if (!list) return;
    list.scrollTop = this.#shell.grid.scroller.scrollTop;
    this.#loadThumbnails();
    const isNearEnd = list.items.length - this.#countSeen() < MIN_UNSEEN_COUNT;
    if (isNearEnd && list.hasMore && !this.#loadingLists.has(list)) this.refresh();
  }

  #renderFooter() {
    const { error, hasMore, items } = this.list;
    const { tab, query } = this.#request;
    const loadingText = query ? "Searching…" : "Loading…";
    const emptyText = tab === "suggested" || tab === "labels" ? "Nothing to show yet." : "";
    getElement("list-footer").textContent = error ?? (hasMore ? loadingText : items.length ? "End of the list" : emptyText);
  }
}
