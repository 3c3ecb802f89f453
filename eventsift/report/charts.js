// The probability timeline and the precision-recall curve.

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// The chart shows the seconds `from` to `to`. It is scaled to fill its box, so both axes run from 0 to 100.
export function createTimelineChart({ timeline, duration_seconds, interval }, from = 0, to = duration_seconds) {
  const chart = createSvgElement("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });
  if (to <= from) return chart;
  const toX = (seconds) => (100 * (seconds - from)) / (to - from);
  // The square root keeps the shape of low probabilities visible.
  const toY = (probability) => 96 - 90 * Math.sqrt(probability);
  const addShape = (...parameters) => chart.append(createSvgElement(...parameters));
  if (interval) {
    const [start, end] = interval.map(toX);
    addShape("rect", { class: "interval", x: start, width: Math.max(end - start, 1), height: 100 });
  }
  if (timeline) {
    const points = [[0, timeline[0][1]], ...timeline, [duration_seconds, timeline.at(-1)[1]]];
    const line = points.map(([seconds, probability]) => `${toX(seconds)},${toY(probability)}`).join(" ");
    addShape("polygon", { class: "area", points: `${toX(0)},100 ${line} ${toX(duration_seconds)},100` });
    addShape("polyline", { class: "line", points: line });
  }
  return chart;
}

export function createPrecisionRecallChart({ curve, precision, recall }) {
  const toX = (fraction) => 34 + 190 * fraction;
  const toY = (fraction) => 112 - 106 * fraction;
  const steps = curve.map(([x, y]) => `V${toY(y)}H${toX(x)}`).join("");
  const chart = createSvgElement("svg", { viewBox: "0 0 232 132", role: "img" });
  const addShape = (...parameters) => chart.append(createSvgElement(...parameters));
  const addText = (text, attributes) => addShape("text", { "text-anchor": "middle", ...attributes }, text);
  addShape("title", {}, "Precision against recall. The dot is at the threshold.");
  addShape("path", { class: "axes", d: `M${toX(0)},${toY(1)}V${toY(0)}H${toX(1)}` });
  addShape("path", { class: "area", d: `M${toX(0)},${toY(0)}${steps}V${toY(0)}` });
  addShape("path", { class: "line", d: `M${toX(0)},${toY(curve[0][1])}${steps}` });
  addText("0", { x: toX(0) - 9, y: 126 });
  addText("1", { x: toX(1), y: 126 });
  addText("1", { x: toX(0) - 9, y: toY(1) + 5 });
  addText("recall", { x: toX(0.5), y: 126 });
  addText("precision", { transform: `translate(${toX(0) - 8},${toY(0.5)}) rotate(-90)` });
  if (precision !== null) addShape("circle", { cx: toX(recall), cy: toY(precision), r: 4 });
  return chart;
}
