"""Call the inference service with NVIDIA's own client: pip install 'tritonclient[grpc]'.

Usage: python with_tritonclient.py [INFERENCE_ADDRESS]
"""

import sys

import numpy as np
import tritonclient.grpc as triton

with triton.InferenceServerClient(sys.argv[1] if sys.argv[1:] else "127.0.0.1:8001") as client:
    (spec,) = client.get_model_metadata("blob").inputs
    # Blank rows show the shapes. Real ones come from the agent service's Encode call.
    rows = np.zeros((2, spec.shape[1]), np.uint8)
    tensor = triton.InferInput(spec.name, list(rows.shape), spec.datatype).set_data_from_numpy(rows)
    result = client.infer("blob", [tensor])
    print("version", result.get_response().model_version)
    print("policy", result.as_numpy("policy").shape, "value", result.as_numpy("value").shape)
