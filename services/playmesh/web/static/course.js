// What stands beside a board: whose turn it is, the moves so far, and what a search found.

import { button, percent, signed, table } from "./parts.js";
import { useEffect, useRef } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import {Analysis, Review, View} from "./types" */

const MOST_ROWS = 8;
const LINE_MOVES = 8;

/** @param {View} view @param {number | null} seat */
export const nameOf = (view, seat) => view.seats[seat ?? -1]?.name ?? "Chance";

/** @param {View} view */
export function turn(view) {
  const isLast = view.at === view.last;
  const isYours = view.may_move && view.seat !== null;
  const who = view.mover === null ? "Waiting..." : `${nameOf(view, view.mover)} to move.`;
  const text = (isLast && view.result) || (isYours ? `Your move, as ${nameOf(view, view.seat)}.` : who);
  const fill = view.seats[view.mover ?? -1]?.colour;
  return h(
    "p",
    { class: isLast && view.waiting ? "turn waiting" : "turn", role: "status" },
    fill && h("svg", { viewBox: "-1 -1 2 2", "aria-hidden": true }, h("circle", { r: 0.85, fill })),
    text,
  );
}

/** @param {{view: View, review?: Review | null, goTo: (at: number) => void}} props */
export function Moves({ view, review, goTo }) {
  const { at, last } = view;
  const list = useRef(/** @type {HTMLOListElement | null} */ (null));
  /** @type {[string, string, string, number][]} */
  const steps = [
    ["Home", "«", "To the start", 0],
    ["ArrowLeft", "‹", "Back", Math.max(at - 1, 0)],
    ["ArrowRight", "›", "Forward", Math.min(at + 1, last)],
    ["End", "»", "To the end", last],
  ];
  useEffect(() => {
    const onKey = (/** @type {KeyboardEvent} */ event) => {
      const step = steps.find(([key]) => key === event.key);
      const isTyping = event.target instanceof Element && event.target.matches("input, select, textarea");
      if (!step || isTyping || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      goTo(step[3]);
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  });
  useEffect(() => {
    const now = list.current?.children[at - 1];
    list.current?.scrollTo({ top: now instanceof HTMLElement ? now.offsetTop - 60 : 0 });
  }, [at]);
  const mistakes = new Map(review?.points.map((point) => [point.at, point.better]));
  const items = view.moves.map(({ seat, name }, index) => {
    const better = mistakes.get(index);
    const more = {
      class: better ? "mistake" : "",
      title: `${nameOf(view, seat)}${better ? `: a mistake, where ${better} was better` : ""}`,
      "aria-current": index + 1 === at ? "step" : undefined,
      tabindex: -1,
    };
    return h(
      "li",
      null,
      button(better ? `${name}?` : name, () => goTo(index + 1), more),
    );
  });
  return h(
    "section",
    { "aria-label": "The moves so far" },
    h(
      "div",
      { class: "row steps" },
      steps.map(([, sign, name, to]) =>
        button(sign, () => goTo(to), { "aria-label": name, "aria-disabled": to === at }),
      ),
      h("span", { class: "quiet" }, `${at} of ${last}`),
    ),
    h("ol", { class: "moves", ref: list }, items),
    mistakes.get(at) && h("p", null, `The next move was a mistake. Better was ${mistakes.get(at)}.`),
  );
}

/** @param {View} view @param {Analysis} analysis */
export function findings(view, { value, lead = [], simulations, version, candidates }) {
  const seat = view.mover ?? 0;
  const facts = [
    value.length && `Value for ${nameOf(view, seat)}: ${signed(value[seat])}.`,
    lead.length && `Lead: ${lead[seat] > 0 ? "+" : ""}${lead[seat].toFixed(1)} points.`,
    `Version ${version}${simulations ? `, ${simulations.toLocaleString("en")} simulations` : ""}.`,
  ];
  const hasLines = candidates.some((candidate) => candidate.value?.length);
  const rows = candidates
    .slice(0, MOST_ROWS)
    .map(({ action, share, value = [], line = [] }) => [
      action,
      percent(share),
      ...(hasLines ? [value.length ? signed(value[seat]) : "", line.slice(1, LINE_MOVES).join(" ")] : []),
    ]);
  return [
    h("p", { class: "facts" }, facts.filter(Boolean).join(" ")),
    table(["Move", "Policy", ...(hasLines ? ["Value", view.hidden ? "" : "Then"] : [])], rows, "candidates"),
  ];
}
