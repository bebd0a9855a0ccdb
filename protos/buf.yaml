version: v2
lint:
  use:
    - STANDARD
  ignore_only:
    # Names that the Open Inference Protocol and Triton fix.
    ENUM_VALUE_PREFIX: [playmesh/v1/inference.proto]
    ENUM_ZERO_VALUE_SUFFIX: [playmesh/v1/inference.proto]
    RPC_REQUEST_RESPONSE_UNIQUE: [playmesh/v1/inference.proto]
    RPC_REQUEST_STANDARD_NAME: [playmesh/v1/inference.proto]
