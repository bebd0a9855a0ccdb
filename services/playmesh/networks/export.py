"""Turns a torch network into ONNX files."""

import copy
import io
import warnings
from collections.abc import Mapping

import onnx
import torch
from torch import nn

from playmesh import plugins
from playmesh.rules.base import POLICY, ROWS, VALUE, Shape

OPSET = 18


class OnnxExporter:
    """Traces the graph once. After that an export only swaps the weights, which takes milliseconds."""

    def __init__(self, network: nn.Module, shape: Shape, metadata: Mapping[str, str]) -> None:
        traced = copy.deepcopy(network).cpu().eval()
        with torch.no_grad():
            # The tracer merges tensors that are equal, as fresh ones often are.
            for tensor in traced.state_dict().values():
                if tensor.is_floating_point():
                    tensor.uniform_()
        file = io.BytesIO()
        with (
            warnings.catch_warnings(action="ignore"),
            plugins.blamed_on("the network cannot be exported to ONNX"),
        ):
            # The TorchScript exporter: the newer one adds five seconds to every start.
            torch.onnx.export(
                traced,
                (torch.zeros(3, shape.features, dtype=torch.uint8),),
                file,  # type: ignore[arg-type]
                input_names=[ROWS],
                output_names=[POLICY, VALUE],
                dynamic_axes={name: {0: "n"} for name in (ROWS, POLICY, VALUE)},
                opset_version=OPSET,
                do_constant_folding=False,  # which would rename the weights
                dynamo=False,
            )
        model = onnx.load_from_string(file.getvalue())
        for output, width in zip(model.graph.output, (shape.actions, shape.seats), strict=True):
            output.type.tensor_type.shape.dim[1].dim_value = width
        onnx.helper.set_model_props(model, dict(metadata))
        self._template = model.SerializeToString()

    def export(self, network: nn.Module, metadata: Mapping[str, str] = {}) -> bytes:
        """`network` must be built like the one that was traced."""
        # A new message each time, since protobuf frees no value that is replaced until its message goes.
        model, weights = onnx.load_from_string(self._template), network.state_dict()
        for key, value in metadata.items():
            model.metadata_props.add(key=key, value=value)
        for tensor in model.graph.initializer:
            if tensor.name in weights:  # or it is a constant
                tensor.raw_data = weights[tensor.name].cpu().numpy().tobytes()
        return bytes(model.SerializeToString())
