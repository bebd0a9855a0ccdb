#!/bin/sh
# Ask for a move and for the model's metadata. Reflection supplies the types.
# Usage: sh with_grpcurl.sh [AGENT_ADDRESS [INFERENCE_ADDRESS]]
set -e
grpcurl -plaintext -d '{
  "position": {
    "game": "blob",
    "setup": {"dealer": 3, "trump": "S", "hands": [["AS", "TD", "9D", "4C", "2H"], null, null, null]},
    "actions": ["bid 2", "bid 1", "bid 0", "bid 1"]
  },
  "simulations": 512
}' "${1:-127.0.0.1:8003}" playmesh.v1.AgentService/Move

grpcurl -plaintext -d '{"name": "blob"}' "${2:-127.0.0.1:8001}" inference.GRPCInferenceService/ModelMetadata
