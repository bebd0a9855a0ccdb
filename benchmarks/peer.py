"""One peer of peers.py, in an environment without playmesh. For each time that it reads, it prints a rate."""

import sys
import time

import numpy as np

GAMES = (16, 64, 256, 1024)  # at once, for mctx: the quickest of three is used


def rate(move, seconds):
    """`move` plays on, and returns the simulations that it made."""
    began, done = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        done += move()
    return done / elapsed


def mlp_on_connect_four(linear, weights, observation):
    import jax

    rows = observation[:, ::-1].transpose(0, 3, 2, 1).reshape(len(observation), -1)
    rows = jax.numpy.pad(rows, [(0, 0), (0, weights["trunk.0.weight"].shape[1] - rows.shape[1])])
    hidden = jax.nn.relu(linear("trunk.0", rows))
    for block in ("trunk.2", "trunk.3"):
        hidden = jax.nn.relu(
            hidden + linear(f"{block}.second", jax.nn.relu(linear(f"{block}.first", hidden)))
        )
    return linear("policy", hidden), linear("value", hidden)


def board_on_go(linear, weights, observation):
    """pgx has 17 planes of its own. The network's other 3, and its numbers, are left at 0."""
    import jax
    import jax.numpy as jnp

    def convolved(name, planes):
        kernel, layout = weights[f"{name}.weight"].transpose(2, 3, 1, 0), ("NHWC", "HWIO", "NHWC")
        return weights[f"{name}.bias"] + jax.lax.conv_general_dilated(
            planes, kernel, (1, 1), "SAME", dimension_numbers=layout
        )

    relu, rest = jax.nn.relu, jnp.zeros((len(observation), weights["off_board.weight"].shape[1]))
    hidden = convolved("stem", jnp.pad(observation, [(0, 0)] * 3 + [(0, 3)]))
    hidden += (
        weights["places"].reshape(-1, 9, 9).transpose(1, 2, 0) + linear("off_board", rest)[:, None, None]
    )
    hidden = relu(hidden)
    for block in ("blocks.0", "blocks.1", "blocks.2"):
        inner = convolved(f"{block}.first", hidden)
        if f"{block}.overall.bias" in weights:
            pooled = jnp.hstack([hidden.mean(axis=(1, 2)), hidden.max(axis=(1, 2))])
            inner += linear(f"{block}.overall", pooled)[:, None, None]
        hidden = relu(hidden + convolved(f"{block}.second", relu(inner)))
    summary = relu(linear("summary", jnp.hstack([hidden.mean(axis=(1, 2)), rest])))
    points = convolved("policy.on_board", hidden).reshape(len(hidden), -1)
    return jnp.hstack([points, linear("policy.off_board", summary)]), linear("value", summary)


def with_mctx(file, simulations, game):
    import jax
    import jax.numpy as jnp
    import mctx
    import onnx
    import pgx

    weights = {t.name: jnp.asarray(onnx.numpy_helper.to_array(t)) for t in onnx.load(file).graph.initializer}
    environment, layers = pgx.make(game), {"connect_four": mlp_on_connect_four, "go_9x9": board_on_go}[game]

    def linear(name, numbers):
        return numbers @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def network(state):
        logits, values = layers(linear, weights, state.observation.astype(jnp.float32))
        logits = jnp.where(state.legal_action_mask, logits, -1e9)
        return logits, jnp.where(state.terminated, 0, jnp.tanh(values)[:, 0])

    def expand(_parameters, _key, action, state):
        after = jax.vmap(environment.step)(state, action)
        reward = after.rewards[jnp.arange(len(action)), state.current_player]
        logits, value = network(after)
        discount = jnp.where(after.terminated, 0.0, -1.0)
        return mctx.RecurrentFnOutput(
            reward=reward, discount=discount, prior_logits=logits, value=value
        ), after

    @jax.jit
    def play(key, state, fresh):
        key, used = jax.random.split(key)
        logits, value = network(state)
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)
        action = mctx.muzero_policy((), used, root, expand, simulations, ~state.legal_action_mask).action
        state = jax.vmap(environment.step)(state, action)
        return key, jax.vmap(lambda s, new: jax.lax.cond(s.terminated, lambda: new, lambda: s))(state, fresh)

    def player(games):
        key = jax.random.PRNGKey(0)
        state = fresh = jax.vmap(environment.init)(jax.random.split(key, games))

        def move():
            nonlocal key, state
            key, state = jax.block_until_ready(play(key, state, fresh))
            return games * simulations

        move()
        return move

    players = {games: player(games) for games in (GAMES[:-1] if game == "go_9x9" else GAMES[1:])}
    best = max(players, key=lambda games: rate(players[games], 0.5))
    return players[best], f"{best} games at once"


def with_open_spiel(file, simulations, name):
    import onnxruntime
    import pyspiel
    from open_spiel.python.algorithms import mcts

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, game = onnxruntime.InferenceSession(file, options), pyspiel.load_game(name)

    row = np.zeros((1, session.get_inputs()[0].shape[1]), np.uint8)  # its last bytes stay 0

    class Network(mcts.Evaluator):
        def __init__(self):
            self.priors = {}  # it asks for a node's prior later than for its value: one call serves both

        def evaluate(self, state):
            seat, planes = state.current_player(), np.reshape(state.observation_tensor(), (3, 6, 7))
            row[0, :84] = 16 * planes[[seat, 1 - seat]].transpose(0, 2, 1).ravel()
            (logits,), (values,) = session.run(None, {"rows": row})
            weights = np.exp(logits[legal := state.legal_actions()])
            self.priors[state.history_str()] = list(
                zip(legal, (weights / weights.sum()).tolist(), strict=True)
            )
            return values[[seat, 1 - seat]]

        def prior(self, state):
            return self.priors.pop(state.history_str())

    network = Network()
    bot = mcts.MCTSBot(
        game, 1.5, simulations, network, solve=False, child_selection_fn=mcts.SearchNode.puct_value
    )
    state = game.new_initial_state()

    def move():
        nonlocal state
        state = game.new_initial_state() if state.is_terminal() else state
        state.apply_action(bot.step(state))
        network.priors.clear()
        return simulations

    return move, "ONNX Runtime, one row a call"


if __name__ == "__main__":
    move, note = {"mctx": with_mctx, "open_spiel": with_open_spiel}[sys.argv[1]](
        sys.argv[2], int(sys.argv[3]), sys.argv[4]
    )
    print(note, flush=True)
    for line in sys.stdin:
        print(rate(move, float(line)), flush=True)
