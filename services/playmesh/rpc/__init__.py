"""gRPC servers, their security and their ports."""
