"""The Python client for playmesh's gRPC API. These names are public; all else here is private."""

from playmesh_client._agent import AgentClient, AsyncAgentClient, Candidate, Encoding, Move
from playmesh_client._inference import AsyncClient, Client
from playmesh_client._tensors import Result
from playmesh_client._wire import RequestError

__all__ = [
    "AgentClient",
    "AsyncAgentClient",
    "AsyncClient",
    "Candidate",
    "Client",
    "Encoding",
    "Move",
    "RequestError",
    "Result",
]
