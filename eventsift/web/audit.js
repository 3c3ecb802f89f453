// The audit's panel: its invitation, its progress, and its estimates.

import { createButton, createElement, createFigures, formatCount, formatNumber, formatPercent } from "../report/dom.js";

const formatShare = (fraction) => formatPercent(fraction, 0);
const createRemark = (text) => createElement("p", { className: "muted" }, text);

// Returns the value and the interval of `estimate`: [low, value, high] or null.
function formatEstimate(estimate, format) {
  return estimate ? [format(estimate[1]), `${format(estimate[0])} – ${format(estimate[2])}`] : ["–", ""];
}

function createThresholdTable(targets, saveModel) {
  const createRow = (tag, ...cells) => createElement("tr", {}, ...cells.map((cell) => createElement(tag, {}, ...[cell].flat())));
  const createEstimate = (estimate) => {
    const [value, interval] = formatEstimate(estimate, formatShare);
    return [value, " ", createElement("small", {}, interval)];
  };
  const rows = targets.map(({ target, threshold, detected_count, precision, recall }) =>
    createRow(
      "td",
      formatShare(target),
      createElement("span", { title: threshold }, threshold.toPrecision(3)),
      formatNumber(detected_count),
      createEstimate(precision),
      createEstimate(recall),
      createButton("Save model", () => saveModel(threshold), { title: "Save the audited detector with this threshold" }),
    ),
  );
  const header = createRow("th", "For a precision of", "threshold", "detected", "precision", "recall", "");
  return createElement("div", { className: "table" }, createElement("table", {}, header, ...rows));
}

// `audit` is the server's state, or null. `actions` has start(), extend() and saveModel(threshold).
export function createAuditPanel(audit, actions) {
  const restart = createButton("New audit", () => confirm("Replace this audit? Its answers stay as labels.") && actions.start());
  if (!audit || audit.error) {
    return [
      createElement("h3", {}, "How many are there, and what does the detector miss?"),
      createRemark(audit?.error ?? "Answer about 60 randomly sampled results. You get a count, precision and recall with 95% intervals, and thresholds for a chosen precision."),
      createElement("p", {}, createButton("Start an audit", actions.start, { id: "start-audit", className: "primary" })),
    ];
  }
  const noun = audit.has_windows ? "clips and 10-second windows" : "videos";
  const population = `the ${formatNumber(audit.population_count)} ${noun} that had no label when the audit began`;
  if (!audit.estimates) {
    const remark = createRemark(`A random sample of ${population}. Answer every one; scores are hidden.`);
    return [createElement("div", { className: "row spread" }, remark, restart)];
  }
  const { count, current, targets } = audit.estimates;
  const extend = createButton(`Sample ${audit.next_round_count} more`, actions.extend, { hidden: !audit.next_round_count, title: "Narrow the intervals" });
  return [
    createFigures([
      ["positives", ...formatEstimate(count, formatNumber)],
      ["missed", ...formatEstimate(current.missed, formatNumber)],
      ["precision", ...formatEstimate(current.precision, formatShare)],
      ["recall", ...formatEstimate(current.recall, formatShare)],
      ["detected", formatNumber(current.detected_count), `at ≥ ${current.threshold.toFixed(2)}`],
    ]),
    createRemark(
      `Estimates with 95% intervals for ${population}, by the detector of that time. ` +
        `They leave out the ${formatCount(audit.known_positive_count, "positive")} labeled before.`,
    ),
    targets.length ? createThresholdTable(targets, actions.saveModel) : createRemark("No threshold reaches a precision of 50%."),
    createElement("div", { className: "row" }, extend, restart),
  ];
}
