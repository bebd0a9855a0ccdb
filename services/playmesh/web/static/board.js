// A game's own drawing, with moves by click, drag and keyboard. It knows cells, and no game.

import { button, percent, signed } from "./parts.js";
import { useEffect, useRef, useState } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";

/** @import {Analysis, Mark, Move, View} from "./types" */
/** @typedef {{cell: string, x: number, y: number, dx: number, dy: number}} Drag */

const ARROWS = new Map([
  ["ArrowLeft", [-1, 0]],
  ["ArrowRight", [1, 0]],
  ["ArrowUp", [0, -1]],
  ["ArrowDown", [0, 1]],
]);
const LEAST_DRAG = 0.2; // in the drawing's units
const MOST_CANDIDATES = 8;

/** @param {Mark} mark @param {object} [more] */
function shape({ x, y, outline, text, size, fill, stroke }, more = {}) {
  // Browsers lay out tiny text badly, so it is large, and scaled down.
  const transform = `translate(${x} ${y}) scale(${text ? size / 20 : size})`;
  return text
    ? h("text", { transform, fill, "font-size": 20, ...more }, text)
    : h("path", { transform, fill, stroke, d: outline, ...more });
}

/** The nearest cell in that direction. @param {Mark} from @param {Mark[]} places @param {number[]} way */
function neighbour(from, places, [dx, dy]) {
  const ahead = (/** @type {Mark} */ to) => (to.x - from.x) * dx + (to.y - from.y) * dy;
  const cost = (/** @type {Mark} */ to) =>
    ahead(to) + 3 * Math.abs((to.x - from.x) * dy - (to.y - from.y) * dx);
  return places.filter((to) => ahead(to) > 0.01).sort((a, b) => cost(a) - cost(b))[0] ?? from;
}

/** @param {View} view @param {Analysis} analysis @param {Map<string, Mark>} places */
function advice(view, { candidates, ownership = {} }, places) {
  const owned = Object.entries(ownership).map(([cell, sign]) => {
    const [place, size] = [places.get(cell), 0.42 * Math.abs(sign)];
    const look = { width: size, height: size, fill: view.seats[sign > 0 ? 0 : 1].colour, class: "owner" };
    return place && h("rect", { x: place.x - size / 2, y: place.y - size / 2, ...look });
  });
  const shown = candidates.slice(0, MOST_CANDIDATES).map(({ action, share, value = [] }, rank) => {
    const cells = view.legal.find((move) => move.name === action)?.cells ?? [];
    const [from, to] = [places.get(cells[0]), places.get(cells.at(-1) ?? "")];
    if (!(from && to) || (rank && share < 0.005)) return null;
    // It must not hide a piece or a card.
    const covers = view.drawing?.marks.some(
      (mark) => (mark.label || mark.text) && Math.hypot(mark.x - to.x, mark.y - to.y) < 0.45,
    );
    const [x, y, r] = covers ? [to.x + 0.36, to.y - 0.36, 0.25] : [to.x, to.y, 0.38];
    const text = value.length ? signed(value[view.mover ?? 0]) : percent(share);
    return h(
      "g",
      { class: rank ? "candidate" : "candidate best", opacity: 0.88 + 0.12 * share },
      h("line", { x1: from.x, y1: from.y, x2: to.x, y2: to.y, "stroke-width": 0.06 + 0.14 * share }),
      h("circle", { cx: x, cy: y, r }),
      shape({ ...to, x, y, text, size: 0.6 * r, fill: "#fff" }),
    );
  });
  return [owned, shown.reverse()];
}

/** @param {{view: View, analysis?: Analysis | null, play?: (action: string) => unknown}} props */
export function Board({ view, analysis, play }) {
  const [picked, pick] = useState(/** @type {string[]} */ ([]));
  const [drag, setDrag] = useState(/** @type {Drag | null} */ (null));
  const [focused, setFocused] = useState("");
  const svg = useRef(/** @type {SVGSVGElement | null} */ (null));
  useEffect(() => pick([]), [view.id, view.at]);

  const marks = view.drawing?.marks ?? [];
  /** @type {Map<string, Mark>} */
  const places = new Map();
  for (const mark of marks) if (mark.cell && !places.has(mark.cell)) places.set(mark.cell, mark);
  const legal = play && view.may_move ? view.legal : [];
  const isDrawn = (/** @type {Move} */ { cells }) =>
    cells.length > 0 && cells.every((cell) => places.has(cell));
  const startingWith = (/** @type {string[]} */ cells) =>
    legal.filter((move) => isDrawn(move) && cells.every((cell, at) => move.cells[at] === cell));
  const next = new Set(startingWith(picked).map((move) => move.cells[picked.length]));
  const rivals = startingWith(picked).filter((move) => move.cells.length === picked.length); // such as promotions

  /** @param {string[]} cells */
  function choose(cells) {
    const moves = startingWith(cells);
    if (moves.length === 1 && moves[0].cells.length === cells.length) {
      pick([]);
      play?.(moves[0].name);
    } else if (moves.length) pick(cells);
    else if (cells.length > 1 && cells.at(-1) !== cells[0]) choose(cells.slice(-1));
    else pick([]);
  }

  /** @param {PointerEvent} event */
  const pointOf = (event) =>
    new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.current?.getScreenCTM()?.inverse());
  const isDragged = drag && Math.hypot(drag.dx, drag.dy) > LEAST_DRAG;
  const dragging = {
    /** @param {PointerEvent} event */
    onPointerMove(event) {
      const { x, y } = pointOf(event);
      if (drag) setDrag({ ...drag, dx: x - drag.x, dy: y - drag.y });
    },
    /** @param {PointerEvent} event */
    onPointerUp(event) {
      const target = document.elementFromPoint(event.clientX, event.clientY)?.getAttribute("data-cell");
      if (drag && target && target !== drag.cell) choose([drag.cell, target]);
      setDrag(null);
    },
    onPointerLeave: () => setDrag(null),
  };

  const entry = places.has(focused) ? focused : ([...next][0] ?? [...places.keys()][0]);
  /** @param {Mark} place */
  function control(place) {
    const { cell } = place;
    const pieces = marks.filter((mark) => mark.cell === cell && mark.label).map((mark) => mark.label);
    return shape(place, {
      key: cell,
      class: "cell",
      "data-cell": cell,
      "data-open": next.has(cell) ? picked.length : undefined,
      "data-picked": picked.includes(cell) || (isDragged && drag.cell === cell) || undefined,
      "data-latest": view.latest.includes(cell) || undefined,
      role: "button",
      "aria-label": [cell, ...pieces].join(", "),
      "aria-disabled": !next.has(cell) && !startingWith([cell]).length,
      tabindex: cell === entry ? 0 : -1,
      onClick: () => choose([...picked, cell]),
      onFocus: () => setFocused(cell),
      onPointerDown(/** @type {PointerEvent} */ event) {
        const { x, y } = pointOf(event);
        if (startingWith([cell]).some((move) => move.cells[1])) setDrag({ cell, x, y, dx: 0, dy: 0 });
      },
      onKeyDown(/** @type {KeyboardEvent} */ event) {
        const way = ARROWS.get(event.key);
        if (way) {
          const to = neighbour(place, [...places.values()], way).cell;
          const element = svg.current?.querySelector(`[data-cell="${CSS.escape(to)}"]`);
          if (element instanceof SVGElement) element.focus();
        } else if (event.key === "Enter" || event.key === " ") choose([...picked, cell]);
        else if (event.key === "Escape") pick([]);
        else return;
        event.preventDefault();
        event.stopPropagation();
      },
    });
  }

  const isPiece = (/** @type {Mark} */ mark) => mark.cell && places.get(mark.cell) !== mark;
  const isHeld = (/** @type {Mark} */ mark) => isDragged && mark.cell === drag.cell && isPiece(mark);
  const isDead = (/** @type {Mark} */ mark) => isPiece(mark) && view.dead.includes(mark.cell);
  const buttons = [...rivals, ...legal.filter((move) => !isDrawn(move))];
  const scene = view.drawing
    ? h(
        "svg",
        {
          ref: svg,
          viewBox: view.drawing.box.join(" "),
          role: "group",
          "aria-label": "The board",
          class: legal.some((move) => move.cells[1]) ? "draggable" : "",
          ...dragging,
        },
        h(
          "g",
          { "aria-hidden": true },
          marks.map((mark) => shape(mark, { opacity: isHeld(mark) || isDead(mark) ? 0.35 : 1 })),
        ),
        h("g", null, [...places.values()].map(control)),
        analysis && h("g", { "aria-hidden": true }, advice(view, analysis, places)),
        drag &&
          h(
            "g",
            { transform: `translate(${drag.dx} ${drag.dy})` },
            marks.filter(isHeld).map((mark) => shape(mark)),
          ),
      )
    : h("pre", null, view.picture || "There is nothing to show here.");
  return h(
    "div",
    { class: "board" },
    scene,
    h(
      "div",
      { class: "actions row", role: "group", "aria-label": "Moves" },
      buttons.map(({ name }) => button(name, () => play?.(name), { key: name })),
    ),
  );
}
