// The run, live.

import { useAnswer } from "./api.js";
import { figure } from "./chart.js";
import { failure, waiting } from "./parts.js";
import { h } from "./vendor/preact.js";

const POLL_MS = 2000;

/** @param {{about: import("./types").About}} _props */
export function Run(_props) {
  const { data, error } = useAnswer("run", {}, POLL_MS);
  const run = /** @type {import("./types").Run | null} */ (data);
  if (!run) return failure(error) ?? waiting("Reading the run...");
  const [state, ...others] = run.sentences;
  const sections = Object.entries(run.sections).map(([title, charts]) => [
    h("h2", null, title),
    h("div", { class: "charts" }, charts.map(figure)),
  ]);
  return [
    failure(error),
    h("h1", null, run.title),
    h("p", { class: run.running ? "state" : "state stopped" }, state),
    others.map((text) => h("p", null, text)),
    h(
      "ul",
      { class: "services", "aria-label": "Services" },
      Object.entries(run.services).map(([name, how]) => h("li", { "data-state": how }, `${name}: ${how}`)),
    ),
    h(
      "div",
      { class: "figures" },
      Object.entries(run.figures).map(([meaning, value]) => h("div", null, h("b", null, value), meaning)),
    ),
    h(
      "dl",
      null,
      Object.entries(run.lines).map(([name, text]) => [h("dt", null, name), h("dd", null, text)]),
    ),
    sections,
  ];
}
