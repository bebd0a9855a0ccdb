"""Ask for a move; then get the bare network's opinion of the same position.

Usage: python ask.py [AGENT_ADDRESS [INFERENCE_ADDRESS]]
"""

import sys

import numpy as np

from playmesh_client import AgentClient, Client

agent_address, inference_address, *_ = *sys.argv[1:], None, None
position = {
    "game": "blob",
    "setup": {"dealer": 3, "trump": "S", "hands": [["AS", "TD", "9D", "4C", "2H"], None, None, None]},
    "actions": ["bid 2", "bid 1", "bid 0", "bid 1"],
}

with AgentClient(agent_address) as agent, Client(inference_address) as inference:
    move = agent.move(position, simulations=512)
    print(f"search plays {move.action}, and expects {move.value[0]:+.2f} for seat 0")

    encoded = agent.encode(position, worlds=32)
    outputs = inference.infer(encoded.model, {"rows": encoded.rows}).outputs
    logits = outputs["policy"][0, list(encoded.legal_actions.values())]
    weights = np.exp(logits - logits.max())
    for name, share in zip(encoded.legal_actions, weights / weights.sum(), strict=True):
        print(f"network gives {name} {share:.0%}")
    print(f"network expects {outputs['value'][:, 0].mean():+.2f} for the mover")
