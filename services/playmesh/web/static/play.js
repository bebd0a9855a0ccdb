// A game against the network, or a pasted one. The server holds it, and the address names it.

import { address, get, given, pause, post, useStream } from "./api.js";
import { Board } from "./board.js";
import { ValueChart } from "./chart.js";
import { findings, Moves, nameOf, turn } from "./course.js";
import { button, choice, failure, percent, waiting } from "./parts.js";
import { useEffect, useRef, useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import {About, Terms, View} from "./types" */

// At least, so that a person can follow several seats' moves.
const REPLY_MS = matchMedia("(prefers-reduced-motion)").matches ? 0 : 350;
const LEVELS = ["beginner", "easy", "fair", "strong", "strongest"];

/** Only the last request's answer is shown. @param {About} about */
function useTable(about) {
  const [view, setView] = useState(/** @type {View | null} */ (null));
  const [error, setError] = useState("");
  const [isBusy, setBusy] = useState(true);
  const asked = useRef(0);
  const remembered = `playmesh ${about.game} ${about.run}`;

  /** Returns whether it went well. @param {Promise<View>} request */
  async function show(request) {
    const number = ++asked.current;
    setBusy(true);
    const found = await request.catch((/** @type {Error} */ problem) => problem);
    if (number !== asked.current) return false;
    setBusy(false);
    setError(found instanceof Error ? found.message : "");
    if (found instanceof Error) return false;
    const url = address("/play", { id: found.id, at: found.at < found.last ? found.at : null });
    if (given("id") && given("id") !== found.id) history.pushState(null, "", url);
    else history.replaceState(null, "", url);
    localStorage.setItem(remembered, found.id);
    setView(found);
    return true;
  }

  function open() {
    const [id, stored, at] = [given("id"), given("stored"), given("at")];
    const last = localStorage.getItem(remembered);
    if (stored) return show(post("tables", { stored, at }));
    if (id) return show(get(`tables/${encodeURIComponent(id)}`, { at }));
    return show((last ? get(`tables/${last}`) : Promise.reject()).catch(() => post("tables", {})));
  }

  useEffect(() => {
    open();
    addEventListener("popstate", open);
  }, []);
  return { view, error, isBusy, show, open };
}

/** @param {About} about @param {View} view @param {(changed: Partial<Terms>) => unknown} change */
function terms(about, view, change) {
  /** @type {[number | null, string][]} */
  const seats = view.seats.map(({ name }, seat) => [seat, name]);
  const versions = [...new Set([...about.versions, view.version ?? []].flat())].sort((a, b) => b - a);
  /** @type {[number | null, string][]} */
  const numbered = versions.map((version) => [
    version,
    `${version}${version === about.best ? ", best" : ""}`,
  ]);
  return h(
    "div",
    { class: "row" },
    choice("You play", view.seat, view.hidden ? seats : [...seats, [null, "Every side"]], (seat) =>
      change({ seat }),
    ),
    choice(
      "Level",
      view.level,
      LEVELS.map((name, at) => [at + 1, `${at + 1}, ${name}`]),
      (level) => change({ level }),
    ),
    choice("Version", view.version, [[null, "Newest"], ...numbered], (version) => change({ version })),
  );
}

/** @param {{open: (record: string) => unknown}} props */
function Paste({ open }) {
  const text = useRef(/** @type {HTMLTextAreaElement | null} */ (null));
  return h(
    "details",
    null,
    h("summary", null, "Paste a position or a record"),
    h(
      "label",
      null,
      h("span", null, "A position in JSON, or a record in the game's own format"),
      h("textarea", { ref: text, rows: 4, spellcheck: false }),
    ),
    button("Open", () => open(text.current?.value ?? "")),
  );
}

/** @param {View} view */
async function download(view) {
  const { name, text } = await get(`tables/${view.id}/record`);
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(new Blob([text]));
  link.click();
  return get(`tables/${view.id}`, { at: view.at });
}

/** @param {{about: About}} props */
export function Play({ about }) {
  const { view, error, isBusy, show, open } = useTable(about);
  const [analyses, setAnalyses] = useState(false);
  const [hinted, setHinted] = useState("");
  const [reviewed, setReviewed] = useState("");
  const course = `${view?.id} ${view?.version} ${view?.moves.map(({ name }) => name)}`;
  const position = `${course} ${view?.at}`;
  const searches = view?.legal.length && (analyses || hinted === position);
  const analysis = useStream(
    searches ? `tables/${view.id}/analysis` : null,
    { at: view?.at, hint: !analyses },
    `${position} ${analyses}`,
  );
  const reviews = view && view.last > 0 && reviewed === view.id;
  const review = useStream(reviews ? `tables/${view.id}/review` : null, {}, course);

  /** @param {string} what @param {object} [more] */
  const send = (what, more) =>
    post(`tables/${view?.id}`, { do: what, at: view?.at, last: view?.last, ...more });
  useEffect(() => {
    if (view?.waiting && view.at === view.last)
      show(Promise.all([send("reply"), pause(REPLY_MS)]).then(([found]) => found));
  }, [view]);

  if (!view) {
    const anew = button("New game", () => show(post("tables", {})));
    const slow =
      "Loading the game. The first time on a machine, its rules are compiled, which can take a minute.";
    return isBusy
      ? waiting(slow)
      : [failure(error), h("div", { class: "row" }, button("Try again", open), anew)];
  }
  const now = { seat: view.seat, level: view.level, version: view.version };
  const goTo = (/** @type {number} */ at) => show(get(`tables/${view.id}`, { at }));
  const change = (/** @type {Partial<Terms>} */ changed) =>
    show(
      view.hidden && "seat" in changed
        ? post("tables", { ...now, ...changed })
        : send("terms", { ...now, ...changed }),
    );
  const paste = async (/** @type {string} */ record) => {
    if (await show(post("tables", { ...now, record }))) setReviewed(given("id") ?? "");
  };
  const slow = view.waiting && view.at === view.last;
  return h(
    "div",
    { class: "table", "aria-busy": isBusy || slow },
    h(Board, { view, analysis: analysis.latest, play: (action) => isBusy || show(send("move", { action })) }),
    h(
      "aside",
      null,
      turn(view),
      slow &&
        h(
          "p",
          { class: "quiet late" },
          "The first answer on a machine has to compile the search, which can take a minute.",
        ),
      failure(error),
      error && slow && button("Try again", open),
      h(
        "div",
        { class: "row" },
        button("New game", () => show(post("tables", { ...now, seat: now.seat ?? 0 })), { class: "main" }),
        button("Undo", () => show(send("undo")), { disabled: !view.may_undo || (slow && !error) }),
        button("Hint", () => setHinted(position), { disabled: !view.legal.length || analyses }),
        button("Resign", () => show(send("resign")), { disabled: view.result !== null }),
        button("Download", () => show(download(view)), { disabled: !view.may_download }),
      ),
      terms(about, view, change),
      h(Moves, { view, review: review.latest, goTo }),
      h(
        "div",
        { class: "row" },
        button("Analyse", () => setAnalyses(!analyses), { "aria-pressed": analyses }),
        button("Review the game", () => setReviewed(reviews ? "" : view.id), {
          "aria-pressed": !!reviews,
          disabled: !view.last,
        }),
      ),
      failure(analysis.error || review.error),
      !review.isDone && waiting(`Reviewing: ${percent(review.latest?.progress ?? 0)}`),
      review.latest?.points.length > 0 && [
        h(
          "p",
          { class: "quiet" },
          `The value for ${nameOf(view, view.seat ?? 0)}. Orange dots are mistakes.`,
        ),
        h(ValueChart, { review: review.latest, seat: view.seat ?? 0, at: view.at, goTo }),
      ],
      analysis.latest && findings(view, analysis.latest),
      !analysis.isDone && waiting("Searching..."),
      h(Paste, { open: paste }),
    ),
  );
}
