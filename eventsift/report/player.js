// The player dialog: playback from the file or from transcoded chunks, and the edges of an interval.

import { createTimelineChart } from "./charts.js";
import { clamp, createElement, formatTime, getElement } from "./dom.js";
import { bindLabelButtons, renderLabelButtons } from "./grid.js";

const LEAD_SECONDS = 1;
const MIN_PLAYED_SECONDS = 2;
const MIN_INTERVAL_SECONDS = 0.2;
// The timeline shows an interval with at least this much on each side.
const MARGIN_SECONDS = 15;

export class Player {
  item = null;
  #dialog = getElement("player");
  #video = this.#dialog.querySelector("video");
  #edges = [getElement("start-edge"), getElement("end-edge")];
  #source;
  #range = [0, 0];
  #seconds = 0;
  #isPaused = false;
  // While the video is transcoded: promises of object URLs by chunk index, and the index that plays.
  #chunks = null;
  #chunkIndex = null;
  #isLoadingChunk = false;
  // Counts loads, so that a slow one cannot replace a later one.
  #loadCount = 0;

  constructor(source, setLabel) {
    this.#source = source;
    const video = this.#video;
    bindLabelButtons(this.#dialog, () => this.item, setLabel);
    this.#dialog.onclose = () => this.isOpen || this.#unload();
    getElement("close-player").onclick = () => this.close();
    video.onclick = getElement("pause").onclick = () => this.togglePause();
    getElement("sound").onclick = () => this.toggleSound();
    video.onerror = () => this.#handleFailure();
    // With a sound track, a video track that the browser cannot decode raises no error.
    video.onloadedmetadata = () => (video.videoWidth ? this.#showMessage("") : this.#handleFailure());
    // While a chunk loads, the element still has the time of another one.
    video.ontimeupdate = () => video.readyState && !this.#isLoadingChunk && this.#showTime(this.#getOffset() + video.currentTime);
    video.onended = () => {
      const hasNext = this.#chunks && this.#chunkIndex + 1 < this.item.chunk_count;
      this.seek(hasNext ? this.#getOffset(this.#chunkIndex + 1) + 0.001 : 0);
    };
    getElement("playhead").oninput = ({ target }) => this.seek(target.valueAsNumber);
    getElement("overview").oninput = ({ target }) => this.#showTime(target.valueAsNumber);
    getElement("overview").onchange = ({ target }) => this.seek(target.valueAsNumber);
    this.#edges.forEach((edge, index) => {
      edge.oninput = () => this.#previewEdge(index, edge.valueAsNumber);
      edge.onchange = () => this.setEdge(index, edge.valueAsNumber);
      getElement(["set-start", "set-end"][index]).onclick = () => this.setEdge(index);
    });
  }

  get isOpen() {
    return this.#dialog.open;
  }

  open(item, seconds = item.moment_seconds) {
    this.#unload();
    this.item = item;
    const duration = item.duration_seconds;
    const [start, end] = item.interval ?? [0, duration];
    const margin = Math.max(MARGIN_SECONDS, (end - start) / 2);
    this.#range = [Math.max(0, start - margin), Math.min(duration, end + margin)];
    this.#chunks = !item.url && this.#source.loadChunk ? new Map() : null;
    getElement("player-name").textContent = item.name;
    getElement("player-event").textContent = getElement("event").textContent;
    getElement("overview").max = duration;
    this.#setPaused(false);
    if (!this.isOpen) this.#dialog.showModal();
    this.render();
    const startSeconds = Math.max(0, Math.min(seconds - LEAD_SECONDS, duration - MIN_PLAYED_SECONDS));
    if (item.url) {
      this.#showMessage("Loading…");
      this.#video.src = `${item.url}#t=${startSeconds}`;
    }
    if (item.url || this.#chunks) this.seek(startSeconds);
    else this.#handleFailure();
  }

  close() {
    this.#dialog.close();
  }

  render(interval = this.item.interval) {
    const { item } = this;
    const [from, to] = this.#range;
    const edges = interval ?? [0, item.duration_seconds];
    renderLabelButtons(this.#dialog, item);
    getElement("chart").replaceChildren(createTimelineChart({ ...item, interval }, from, to));
    getElement("range-start").textContent = formatTime(from);
    getElement("range-end").textContent = formatTime(to);
    getElement("overview").hidden = to - from >= item.duration_seconds;
    getElement("edge-controls").hidden = !this.#canMoveEdges();
    getElement("interval").textContent = interval?.map((seconds) => formatTime(seconds, 1)).join(" – ") ?? "whole video";
    for (const input of [getElement("playhead"), ...this.#edges]) Object.assign(input, { min: from, max: to });
    this.#edges.forEach((edge, index) => {
      const isInRange = from - 0.01 <= edges[index] && edges[index] <= to + 0.01;
      Object.assign(edge, { value: edges[index], hidden: !this.#canMoveEdges() || !isInRange });
    });
  }

  async seek(seconds) {
    const { item } = this;
    this.#showTime((seconds = clamp(seconds, 0, item.duration_seconds - 0.05)));
    if (this.#chunks) {
      const index = Math.floor(seconds / this.#getOffset(1));
      const loadCount = ++this.#loadCount;
      this.#isLoadingChunk = index !== this.#chunkIndex;
      if (this.#isLoadingChunk) {
        this.#video.pause();
        if (!this.#chunks.has(index)) this.#showMessage("Converting the video…");
        const url = await this.#getChunk(index).catch((error) => error);
        if (loadCount !== this.#loadCount) return;
        if (url instanceof Error) return this.#showMessage(url.message);
        [this.#chunkIndex, this.#isLoadingChunk] = [index, false];
        this.#video.src = url;
        if (index + 1 < item.chunk_count) this.#getChunk(index + 1).catch(() => {});
      } else if (this.#video.readyState) {
        this.#showMessage("");
      }
    }
    this.#video.currentTime = seconds - this.#getOffset();
    this.#setPaused(this.#isPaused);
  }

  skip(seconds) {
    this.seek(this.#seconds + seconds);
  }

  togglePause() {
    this.#setPaused(!this.#isPaused);
  }

  toggleSound() {
    this.#video.muted = !this.#video.muted;
    getElement("sound").ariaPressed = !this.#video.muted;
  }

  // `index` is 0 for the start, and 1 for the end.
  setEdge(index, seconds = this.#seconds) {
    if (!this.#canMoveEdges()) return;
    this.#source.moveEdges(this.item, this.#computeInterval(index, seconds));
    this.render();
  }

  #canMoveEdges() {
    return Boolean(this.#source.canMoveEdges?.(this.item));
  }

  #computeInterval(index, seconds) {
    const duration = this.item.duration_seconds;
    let [start, end] = (this.item.interval ?? [0, duration]).with(index, seconds);
    // An edge that passes the other one takes it along.
    if (end - start < MIN_INTERVAL_SECONDS) {
      start = clamp(index ? end - MIN_PLAYED_SECONDS : start, 0, duration - MIN_INTERVAL_SECONDS);
      end = index ? Math.max(end, MIN_INTERVAL_SECONDS) : Math.min(duration, start + MIN_PLAYED_SECONDS);
    }
    return [start, end].map((edge) => Math.round(100 * edge) / 100);
  }

  #previewEdge(index, seconds) {
    this.#setPaused(true);
    this.render(this.#computeInterval(index, seconds));
    this.seek(seconds);
  }

  #setPaused(isPaused) {
    this.#isPaused = isPaused;
    getElement("pause").textContent = isPaused ? "Play" : "Pause";
    if (isPaused) this.#video.pause();
    else if (this.#video.src) this.#video.play().catch(() => {}); // The error event reports failures.
  }

  // The time in the whole video at which a chunk starts.
  #getOffset(index = this.#chunkIndex) {
    return this.#chunks ? (index * this.item.duration_seconds) / this.item.chunk_count : 0;
  }

  #getChunk(index) {
    if (!this.#chunks.has(index)) this.#chunks.set(index, this.#source.loadChunk(this.item, index).then(URL.createObjectURL));
    return this.#chunks.get(index);
  }

  #showTime(seconds) {
    this.#seconds = seconds;
    const [from, to] = this.#range;
    if (seconds < from - 0.1 || seconds > to + 0.1) {
      const start = clamp(seconds - (to - from) / 2, 0, this.item.duration_seconds - (to - from));
      this.#range = [start, start + to - from];
      this.render();
    }
    getElement("playhead").value = seconds;
    if (!getElement("overview").matches(":active")) getElement("overview").value = seconds;
    getElement("time").textContent = `${formatTime(seconds, 1)} / ${formatTime(this.item.duration_seconds)}`;
  }

  // The thumbnails stand in for a video that does not play.
  #showMessage(text) {
    const thumbnails = (text && this.item.thumbnails?.toSorted((a, b) => a.seconds - b.seconds)) || [];
    getElement("stills").replaceChildren(...thumbnails.map(({ url }) => createElement("img", { src: url, alt: "" })));
    getElement("player-message").textContent = text;
    getElement("placeholder").hidden = !text;
  }

  #handleFailure() {
    if (!this.isOpen) return;
    this.#removeSource();
    if (this.#source.loadChunk && !this.#chunks) {
      this.#chunks = new Map();
      this.seek(this.#seconds);
    } else {
      this.#showMessage(this.#source.playbackFailure);
    }
  }

  #removeSource() {
    this.#loadCount++;
    [this.#chunkIndex, this.#isLoadingChunk] = [null, false];
    this.#video.removeAttribute("src");
    this.#video.load();
  }

  #unload() {
    this.#removeSource();
    for (const chunk of this.#chunks?.values() ?? []) chunk.then(URL.revokeObjectURL, () => {});
    this.#chunks = null;
  }
}
