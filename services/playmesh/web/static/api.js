// Calls to the server. They wait out one that is away, and say so meanwhile.

import { useEffect, useState } from "./vendor/hooks.js";

const RETRY_MS = 1000;

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

export const connection = new EventTarget();

/** The value of a key in the page's own address. @param {string} key */
export const given = (key) => new URLSearchParams(location.search).get(key);

/** It keeps the game that the page is about. @param {string} path @param {Query} [query] */
export function address(path, query = {}) {
  const pairs = Object.entries({ game: given("game"), ...query }).filter(([, value]) => value != null);
  return pairs.length
    ? `${path}?${new URLSearchParams(pairs.map(([key, value]) => [key, `${value}`]))}`
    : path;
}

/** @param {number} ms */
export const pause = (ms) => new Promise((done) => setTimeout(done, ms));

/**
 * @template T
 * @param {string} url
 * @param {RequestInit} options
 * @param {(response: Response) => Promise<T>} read
 */
async function insist(url, options, read) {
  for (;;) {
    try {
      const response = await fetch(new URL(url, location.origin), options);
      connection.dispatchEvent(new Event("up"));
      if (response.ok) return await read(response);
      const said = await response.json().catch(() => ({}));
      throw new Error(said.error ?? response.statusText);
    } catch (error) {
      if (!(error instanceof TypeError)) throw error; // which is how a failure of the network comes
      connection.dispatchEvent(new Event("down"));
      await pause(RETRY_MS);
    }
  }
}

/** @param {string} path @param {Query} [query] @param {AbortSignal} [signal] @returns {Promise<any>} */
export const get = (path, query, signal) =>
  insist(address(`/api/${path}`, query), { signal }, (response) => response.json());

/** @param {string} path @param {object} body @returns {Promise<any>} */
export const post = (path, body) =>
  insist(address(`/api/${path}`), { method: "POST", body: JSON.stringify(body) }, (response) =>
    response.json(),
  );

/** @param {string} path @param {Query} query @param {AbortSignal} signal @param {(message: any) => void} take */
const stream = (path, query, signal, take) =>
  insist(address(`/api/${path}`, query), { signal }, async (response) => {
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
      const lines = (rest + part.value).split("\n");
      rest = lines.pop() ?? "";
      for (const message of lines.map((line) => JSON.parse(line))) {
        if (message.error) throw new Error(message.error);
        take(message);
      }
    }
  });

/**
 * The newest message of a stream, which starts again when `key` changes. With no `path` there is none.
 * @param {string | null} path @param {Query} query @param {string} key
 * @returns {{latest: any, isDone: boolean, error: string}}
 */
export function useStream(path, query, key) {
  const fresh = { key: `${path} ${key}`, latest: null, isDone: !path, error: "" };
  const [state, set] = useState(fresh);
  useEffect(() => {
    const stop = new AbortController();
    const update = (/** @type {object} */ more) => stop.signal.aborted || set((old) => ({ ...old, ...more }));
    set(fresh);
    if (path) {
      stream(path, query, stop.signal, (latest) => update({ latest })).then(
        () => update({ isDone: true }),
        (error) => update({ isDone: true, error: error.message }),
      );
    }
    return () => stop.abort();
  }, [fresh.key]);
  return state.key === fresh.key ? state : fresh;
}

/**
 * An answer that is fetched again when the question changes; and every `ms`, while the page is in view.
 * @param {string | null} path @param {Query} [query] @param {number} [ms]
 * @returns {{data: any, isFresh: boolean, error: string}}
 */
export function useAnswer(path, query = {}, ms = 0) {
  const [state, set] = useState({ key: "", data: null, error: "" });
  const key = JSON.stringify([path, query]);
  useEffect(() => {
    const stop = new AbortController();
    const ask = async (/** @type {string} */ wanted) => {
      const found = await get(wanted, query, stop.signal).then(
        (data) => ({ data, error: "" }),
        (error) => ({ error: error.message }),
      );
      if (!stop.signal.aborted) set((old) => ({ ...old, key, ...found }));
    };
    (async () => {
      if (path) await ask(path);
      while (path && ms && !stop.signal.aborted) {
        await pause(ms);
        if (!document.hidden) await ask(path);
      }
    })();
    return () => stop.abort();
  }, [key]);
  return { ...state, isFresh: state.key === key };
}
