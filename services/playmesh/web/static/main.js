// The frame around the three pages.

import { address, connection, useAnswer } from "./api.js";
import { Games } from "./games.js";
import { choice, failure, waiting } from "./parts.js";
import { Play } from "./play.js";
import { Run } from "./run.js";
import { useEffect, useState } from "./vendor/hooks.js";
import { h, render } from "./vendor/preact.js";

const ABOUT_MS = 10_000;
const PAGES = [
  { path: "/", name: "Run", Page: Run },
  { path: "/play", name: "Play", Page: Play },
  { path: "/games", name: "Games", Page: Games },
];

function App() {
  const { data, error } = useAnswer("about", {}, ABOUT_MS);
  const about = /** @type {import("./types").About | null} */ (data);
  const [isAway, setAway] = useState(false);
  useEffect(() => {
    connection.addEventListener("down", () => setAway(true));
    connection.addEventListener("up", () => setAway(false));
  }, []);
  const pages = PAGES.filter(({ Page }) => about?.run || Page === Play); // an export has no run
  const shown = pages.find(({ path }) => path === location.pathname) ?? pages[0];
  document.title = [about?.run ?? about?.game, shown.name, "playmesh"].filter(Boolean).join(" · ");
  return [
    h(
      "header",
      null,
      h("b", null, "playmesh"),
      h(
        "nav",
        null,
        pages.map((page) =>
          h(
            "a",
            { href: address(page.path), "aria-current": page === shown ? "page" : undefined },
            page.name,
          ),
        ),
      ),
      about && about.games.length > 1
        ? choice(
            "Game",
            about.game,
            about.games.map((game) => [game, game.replaceAll("_", " ")]),
            (game) => location.assign(address("/play", { game })),
          )
        : h("span", { class: "quiet" }, about?.run ?? about?.game),
    ),
    isAway && h("p", { class: "failure away", role: "alert" }, "The server does not answer. Trying again..."),
    h("main", null, failure(error), about ? h(shown.Page, { about }) : !error && waiting("Loading...")),
  ];
}

render(h(App, null), document.body);
