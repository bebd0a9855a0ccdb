"""The Python client for playmesh's gRPC API. These names are public; all else here is private."""

from playmesh_client._inference import AsyncClient, Result
from playmesh_client._wire import RequestError

__all__ = ["AsyncClient", "RequestError", "Result"]
