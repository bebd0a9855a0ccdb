// What the server sends. routes.py lists the addresses.

export interface About {
  game: string;
  games: string[];
  run: string | null;
  versions: number[];
  best: number | null;
}

export interface Line {
  x: number[];
  y: number[];
  interval: number[];
}

export interface Chart {
  title: string;
  caption: string;
  unit: string;
  named?: Record<string, Line>;
  groups?: Record<string, Record<string, number>>;
}

export interface Run {
  title: string;
  running: boolean;
  sentences: string[];
  lines: Record<string, string>;
  figures: Record<string, string>;
  services: Record<string, string>;
  sections: Record<string, Chart[]>;
}

export interface Mark {
  x: number;
  y: number;
  outline: string;
  text: string;
  size: number;
  fill: string;
  stroke: string;
  cell: string;
  label: string;
}

export interface Drawing {
  box: [number, number, number, number];
  marks: Mark[];
}

export interface Move {
  name: string;
  cells: string[];
}

export interface Terms {
  seat: number | null;
  level: number;
  version: number | null;
}

export interface View extends Terms {
  id: string;
  at: number;
  last: number;
  drawing?: Drawing;
  picture?: string;
  seats: { name: string; colour: string }[];
  hidden: boolean;
  mover: number | null;
  moves: { seat: number; name: string }[];
  latest: string[];
  legal: Move[];
  may_move: boolean;
  may_undo: boolean;
  may_download: boolean;
  waiting: boolean;
  result: string | null;
  dead: string[];
  search?: Analysis | null;
}

export interface Candidate {
  action: string;
  share: number;
  value?: number[];
  line?: string[];
}

export interface Analysis {
  value: number[];
  version: number;
  candidates: Candidate[];
  simulations?: number;
  lead?: number[];
  ownership?: Record<string, number>;
}

export interface Review {
  progress: number;
  points: { at: number; value: number[]; better: string | null }[];
}

export interface Listing {
  games: { key: string; winner: number | "tie"; moves: number; scores: number[]; versions: number[] }[];
  seats: number;
  next: string | null;
}
