// Deals a round of Blob and plays it out through the agent service, built from protos/ alone.
// Each seat shows the service only its own hand. The finished round is printed as JSON.
// Usage: npm install && node round.js [AGENT_ADDRESS]
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const PLAYERS = 4, CARDS = 5, DEALER = 3, TRUMP = "S", RANKS = "23456789TJQKA";

const protos = fileURLToPath(new URL("../../../protos", import.meta.url));
const definition = protoLoader.loadSync("playmesh/v1/agent.proto", { includeDirs: [protos] });
const { AgentService } = grpc.loadPackageDefinition(definition).playmesh.v1;
const agent = new AgentService(process.argv[2] ?? "127.0.0.1:8003", grpc.credentials.createInsecure(), {
  "grpc.enable_http_proxy": 0,
});
const move = promisify(agent.move.bind(agent));

// JSON values in the form of google.protobuf.Struct.
const struct = (object) => ({ fields: Object.fromEntries(Object.entries(object).map(([k, v]) => [k, value(v)])) });
function value(json) {
  if (json === null) return { nullValue: 0 };
  if (Array.isArray(json)) return { listValue: { values: json.map(value) } };
  return typeof json === "number" ? { numberValue: json } : { stringValue: json };
}

const deck = [...RANKS].flatMap((rank) => [..."SHCD"].map((suit) => rank + suit));
const draw = () => deck.splice(Math.floor(Math.random() * deck.length), 1)[0];
const hands = Array.from({ length: PLAYERS }, () => Array.from({ length: CARDS }, draw));
const actions = [];

// Every seat acts once, from `first` on.
async function goRound(first) {
  const turns = [];
  for (let place = 0; place < PLAYERS; place++) {
    const seat = (first + place) % PLAYERS;
    const setup = struct({ dealer: DEALER, trump: TRUMP, hands: hands.map((h, s) => (s === seat ? h : null)) });
    const request = { position: { game: "blob", setup, actions }, simulations: 256 };
    const { action } = await move(request, new grpc.Metadata({ waitForReady: true }), { deadline: Date.now() + 30_000 });
    actions.push(action);
    turns.push({ seat, action });
  }
  return turns;
}

let leader = (DEALER + 1) % PLAYERS;
const bids = [], tricks = Array(PLAYERS).fill(0);
for (const { seat, action } of await goRound(leader)) bids[seat] = Number(action.split(" ")[1]);
for (let trick = 0; trick < CARDS; trick++) {
  const turns = await goRound(leader);
  const led = turns[0].action[1];
  const power = ({ action: [rank, suit] }) => RANKS.indexOf(rank) + (suit === TRUMP ? 200 : suit === led ? 100 : 0);
  leader = turns.reduce((best, turn) => (power(turn) > power(best) ? turn : best)).seat;
  tricks[leader]++;
}
const scores = bids.map((bid, seat) => (bid === tricks[seat] ? 10 + bid : 0));
console.log(JSON.stringify({ game: "blob", setup: { dealer: DEALER, trump: TRUMP, hands }, actions, scores }));
agent.close();
