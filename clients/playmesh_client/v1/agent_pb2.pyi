from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Position(_message.Message):
    __slots__ = ("game", "setup", "actions")
    GAME_FIELD_NUMBER: _ClassVar[int]
    SETUP_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    game: str
    setup: _struct_pb2.Struct
    actions: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, game: _Optional[str] = ..., setup: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., actions: _Optional[_Iterable[str]] = ...) -> None: ...

class MoveRequest(_message.Message):
    __slots__ = ("position", "simulations", "seconds", "level", "model_version", "temperature", "seed", "candidates", "playouts")
    POSITION_FIELD_NUMBER: _ClassVar[int]
    SIMULATIONS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    PLAYOUTS_FIELD_NUMBER: _ClassVar[int]
    position: Position
    simulations: int
    seconds: float
    level: int
    model_version: int
    temperature: float
    seed: int
    candidates: int
    playouts: int
    def __init__(self, position: _Optional[_Union[Position, _Mapping]] = ..., simulations: _Optional[int] = ..., seconds: _Optional[float] = ..., level: _Optional[int] = ..., model_version: _Optional[int] = ..., temperature: _Optional[float] = ..., seed: _Optional[int] = ..., candidates: _Optional[int] = ..., playouts: _Optional[int] = ...) -> None: ...

class Candidate(_message.Message):
    __slots__ = ("action", "visits", "prior", "value", "proven", "line")
    ACTION_FIELD_NUMBER: _ClassVar[int]
    VISITS_FIELD_NUMBER: _ClassVar[int]
    PRIOR_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    PROVEN_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    action: str
    visits: int
    prior: float
    value: _containers.RepeatedScalarFieldContainer[float]
    proven: bool
    line: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, action: _Optional[str] = ..., visits: _Optional[int] = ..., prior: _Optional[float] = ..., value: _Optional[_Iterable[float]] = ..., proven: _Optional[bool] = ..., line: _Optional[_Iterable[str]] = ...) -> None: ...

class MoveResponse(_message.Message):
    __slots__ = ("action", "policy", "value", "simulations", "model_version", "reused", "proven", "candidates", "lead", "ownership")
    class PolicyEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class OwnershipEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    ACTION_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    SIMULATIONS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    REUSED_FIELD_NUMBER: _ClassVar[int]
    PROVEN_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    LEAD_FIELD_NUMBER: _ClassVar[int]
    OWNERSHIP_FIELD_NUMBER: _ClassVar[int]
    action: str
    policy: _containers.ScalarMap[str, float]
    value: _containers.RepeatedScalarFieldContainer[float]
    simulations: int
    model_version: int
    reused: int
    proven: bool
    candidates: _containers.RepeatedCompositeFieldContainer[Candidate]
    lead: _containers.RepeatedScalarFieldContainer[float]
    ownership: _containers.ScalarMap[str, float]
    def __init__(self, action: _Optional[str] = ..., policy: _Optional[_Mapping[str, float]] = ..., value: _Optional[_Iterable[float]] = ..., simulations: _Optional[int] = ..., model_version: _Optional[int] = ..., reused: _Optional[int] = ..., proven: _Optional[bool] = ..., candidates: _Optional[_Iterable[_Union[Candidate, _Mapping]]] = ..., lead: _Optional[_Iterable[float]] = ..., ownership: _Optional[_Mapping[str, float]] = ...) -> None: ...

class MovesRequest(_message.Message):
    __slots__ = ("positions", "request")
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    positions: _containers.RepeatedCompositeFieldContainer[Position]
    request: MoveRequest
    def __init__(self, positions: _Optional[_Iterable[_Union[Position, _Mapping]]] = ..., request: _Optional[_Union[MoveRequest, _Mapping]] = ...) -> None: ...

class MovesResponse(_message.Message):
    __slots__ = ("moves",)
    MOVES_FIELD_NUMBER: _ClassVar[int]
    moves: _containers.RepeatedCompositeFieldContainer[MoveResponse]
    def __init__(self, moves: _Optional[_Iterable[_Union[MoveResponse, _Mapping]]] = ...) -> None: ...

class AnalyseRequest(_message.Message):
    __slots__ = ("request", "interval")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    request: MoveRequest
    interval: float
    def __init__(self, request: _Optional[_Union[MoveRequest, _Mapping]] = ..., interval: _Optional[float] = ...) -> None: ...

class AnalyseResponse(_message.Message):
    __slots__ = ("move",)
    MOVE_FIELD_NUMBER: _ClassVar[int]
    move: MoveResponse
    def __init__(self, move: _Optional[_Union[MoveResponse, _Mapping]] = ...) -> None: ...

class EncodeRequest(_message.Message):
    __slots__ = ("position", "worlds")
    POSITION_FIELD_NUMBER: _ClassVar[int]
    WORLDS_FIELD_NUMBER: _ClassVar[int]
    position: Position
    worlds: int
    def __init__(self, position: _Optional[_Union[Position, _Mapping]] = ..., worlds: _Optional[int] = ...) -> None: ...

class EncodeResponse(_message.Message):
    __slots__ = ("model_name", "shape", "rows", "legal_actions", "seats", "encoding_version")
    class LegalActionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    MODEL_NAME_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    LEGAL_ACTIONS_FIELD_NUMBER: _ClassVar[int]
    SEATS_FIELD_NUMBER: _ClassVar[int]
    ENCODING_VERSION_FIELD_NUMBER: _ClassVar[int]
    model_name: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    rows: bytes
    legal_actions: _containers.ScalarMap[str, int]
    seats: _containers.RepeatedScalarFieldContainer[int]
    encoding_version: int
    def __init__(self, model_name: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., rows: _Optional[bytes] = ..., legal_actions: _Optional[_Mapping[str, int]] = ..., seats: _Optional[_Iterable[int]] = ..., encoding_version: _Optional[int] = ...) -> None: ...
