// Small pieces that every page uses.

import { h } from "./vendor/preact.js";

/** @param {string} text */
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${/[.?]$/.test(text) ? "" : "."}`;

/** @param {string} text */
export const failure = (text) => (text ? h("p", { class: "failure", role: "alert" }, sentence(text)) : null);

/** @param {string} text */
export const waiting = (text) => h("p", { class: "waiting", role: "status" }, text);

/** @param {string} text @param {() => unknown} onClick @param {object} [more] */
export const button = (text, onClick, more = {}) => h("button", { type: "button", onClick, ...more }, text);

/**
 * @template T
 * @param {string} label @param {T} value @param {[T, string][]} choices @param {(chosen: T) => unknown} choose
 */
export const choice = (label, value, choices, choose) =>
  h(
    "label",
    null,
    h("span", null, label),
    h(
      "select",
      {
        value: choices.findIndex(([one]) => one === value),
        onChange: (/** @type {Event} */ event) =>
          choose(choices[/** @type {HTMLSelectElement} */ (event.currentTarget).selectedIndex][0]),
      },
      choices.map(([, text], index) => h("option", { value: index }, text)),
    ),
  );

/** @param {string[]} heads @param {import("preact").ComponentChildren[][]} rows @param {string} name */
export const table = (heads, rows, name) =>
  h(
    "table",
    { class: name },
    h(
      "thead",
      null,
      h(
        "tr",
        null,
        heads.map((head) => h("th", { scope: "col" }, head)),
      ),
    ),
    h(
      "tbody",
      null,
      rows.map((row) =>
        h(
          "tr",
          null,
          row.map((cell) => h("td", null, cell)),
        ),
      ),
    ),
  );

/** @param {number} value */
export const signed = (value) =>
  value.toLocaleString("en", {
    signDisplay: "exceptZero",
    minimumFractionDigits: Math.abs(value) < 10 ? 2 : 0,
    maximumFractionDigits: Math.abs(value) < 10 ? 2 : 1,
  });

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;
