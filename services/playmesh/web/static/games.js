// Self-play's games: a list, and one of them move by move.

import { address, given, useAnswer } from "./api.js";
import { Board } from "./board.js";
import { findings, Moves, turn } from "./course.js";
import { choice, failure, table, waiting } from "./parts.js";
import { useEffect, useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import {About, Listing, View} from "./types" */

/** @param {{stored: string}} props */
function Game({ stored }) {
  const [at, goTo] = useState(Number(given("at") ?? 0));
  const { data, error } = useAnswer(`games/${encodeURIComponent(stored)}`, { at });
  const view = /** @type {View | null} */ (data);
  useEffect(() => history.replaceState(null, "", address("/games", { stored, at })), [at]);
  if (!view) return failure(error) ?? waiting("Loading the game...");
  return h(
    "div",
    { class: "table" },
    h(Board, { view, analysis: view.search }),
    h(
      "aside",
      null,
      turn(view),
      failure(error),
      view.at < view.last && h("p", { class: "quiet" }, `In the end: ${view.result}`),
      h("a", { href: address("/play", { stored, at: view.at }) }, "Play on from here"),
      h(Moves, { view: { ...view, at: Math.min(at, view.last) }, goTo }),
      view.search
        ? findings(view, view.search)
        : view.at < view.last && h("p", { class: "quiet" }, "The next move was not searched."),
    ),
  );
}

function List() {
  const filter = { version: given("version") || null, result: given("result") };
  const [before, setBefore] = useState(given("before"));
  const { data, isFresh, error } = useAnswer("games", { ...filter, before });
  const listing = /** @type {Listing | null} */ (data);
  const looksOn = isFresh && !error && listing?.next && !listing.games.length;
  useEffect(() => {
    if (looksOn) setBefore(listing.next);
  }, [listing]);
  const narrow = (/** @type {object} */ changed) =>
    location.assign(address("/games", { ...filter, ...changed }));
  /** @type {[string | null, string][]} */
  const winners = Array.from({ length: listing?.seats || 2 }, (_, seat) => [`${seat}`, `Seat ${seat} won`]);
  const rows = listing?.games.map(({ key, winner, moves, scores, versions: [first, last] }) => [
    h("a", { href: address("/games", { stored: key }) }, winner === "tie" ? "A tie" : `Seat ${winner} won`),
    scores.map((score) => score.toLocaleString("en")).join(" : "),
    moves,
    first === last ? first || "" : `${first} to ${last}`,
  ]);
  const onChange = (/** @type {Event} */ event) =>
    narrow({ version: /** @type {HTMLInputElement} */ (event.currentTarget).value || null });
  return [
    h("h1", null, "Self-play's games, newest first"),
    h(
      "div",
      { class: "row" },
      h(
        "label",
        null,
        h("span", null, "Up to version"),
        h("input", { type: "number", min: 1, defaultValue: filter.version ?? "", onChange }),
      ),
      choice("Result", filter.result, [[null, "Any"], ...winners, ["tie", "A tie"]], (result) =>
        narrow({ result }),
      ),
    ),
    failure(error),
    !isFresh || looksOn
      ? waiting("Looking through the games...")
      : rows && [
          rows.length
            ? table(["Result", "Scores", "Moves", "Versions"], rows, "games")
            : h("p", null, "There are no such games."),
          listing?.next &&
            h(
              "p",
              null,
              h("a", { href: address("/games", { ...filter, before: listing.next }) }, "Older games"),
            ),
        ],
  ];
}

/** @param {{about: About}} _props */
export function Games(_props) {
  const stored = given("stored");
  return stored ? h(Game, { stored }) : h(List, null);
}
