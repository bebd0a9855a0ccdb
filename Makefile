PYTHON ?= python3
BIN := .venv/bin
# With an NVIDIA driver, ONNX Runtime also needs the CUDA libraries. WebGPU is small, and serves other cards.
CUDA := $(shell nvidia-smi -L >/dev/null 2>&1 && echo cuda)
EXTRAS := chess,go,webgpu$(CUDA:%=,%)
RUNTIME := .venv/.runtime$(CUDA)
DEVELOPMENT := .venv/.development
VULKAN := $(CURDIR)/.venv/tools/vulkan
PLAY := $(if $(wildcard $(BIN)/playmesh),.venv,.venv/play)
PAGE := services/playmesh/web
GENERATED := clients/playmesh_client/v1
PROTOC = $(BIN)/python -m grpc_tools.protoc -Iprotos --python_out=$(1) --pyi_out=$(1) protos/playmesh/v1/*.proto
CHECK_PYTHON = @$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "playmesh needs Python 3.11 or later: try make PYTHON=python3.11")'
export PATH := $(PATH):$(CURDIR)/.venv/tools/bin

.PHONY: run play install test test-quick test-gpu rehearse-gpu lint format protos docs monitor dashboard bench-serving bench-peers

run: $(RUNTIME)
	exec $(BIN)/playmesh up $(ARGS)

play: $(PLAY)/bin/playmesh $(if $(wildcard $(BIN)/playmesh),$(RUNTIME))
	exec $(PLAY)/bin/playmesh web --run-dir pretrained: --open $(ARGS)

# All that playing needs, which is far less than training does.
.venv/play/bin/playmesh: deploy/play.txt deploy/constraints.txt
	$(CHECK_PYTHON)
	$(PYTHON) -m venv .venv/play
	.venv/play/bin/pip install -r deploy/play.txt -c deploy/constraints.txt
	.venv/play/bin/pip install --no-deps -e .
	touch $@

install: $(RUNTIME)

test: lint
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

test-quick: $(DEVELOPMENT)
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow" $(ARGS)

# It installs nothing. Without .venv, it runs from the source on whatever $(PYTHON) has.
test-gpu:
	$(if $(wildcard $(BIN)/playmesh),$(BIN)/python,$(PYTHON)) benchmarks/gpu/proof.py $(ARGS)

rehearse-gpu: $(DEVELOPMENT)
	sh deploy/test-tools.sh
	ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1 VK_DRIVER_FILES="$(VULKAN)/vk_swiftshader_icd.json" \
		LD_LIBRARY_PATH="$(VULKAN)" $(BIN)/python benchmarks/gpu/proof.py --small $(ARGS)

lint: $(DEVELOPMENT)
	sh deploy/test-tools.sh
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	rm -rf build/protos && mkdir -p build/protos && $(call PROTOC,build/protos)
	diff -r -x __init__.py -x __pycache__ build/protos/playmesh/v1 $(GENERATED)
	npm --prefix $(PAGE) run --silent check
	rm -rf build/vendor && sh $(PAGE)/vendor.sh build/vendor && diff -r build/vendor $(PAGE)/static/vendor

format: $(DEVELOPMENT)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	npm --prefix $(PAGE) run --silent format

protos: $(DEVELOPMENT)
	rm -rf build/protos && mkdir -p build/protos && $(call PROTOC,build/protos)
	cp build/protos/playmesh/v1/* $(GENERATED)

docs: $(DEVELOPMENT)
	$(BIN)/python docs/generate.py

monitor:
	sh deploy/monitor.sh

dashboard: $(DEVELOPMENT)
	$(BIN)/python deploy/grafana/build_dashboard.py > deploy/grafana/dashboards/playmesh.json

# Triton gets an environment of its own.
bench-serving: $(DEVELOPMENT) .venv/triton/.installed
	$(BIN)/python benchmarks/serving.py .venv/triton/bin/python

.venv/triton/.installed: | $(BIN)/pip
	$(PYTHON) -m venv .venv/triton
	.venv/triton/bin/pip install nvidia-pytriton==0.7.0 onnxruntime==1.32.0
	touch $@

bench-peers: $(DEVELOPMENT) .venv/peers/.installed
	$(BIN)/python benchmarks/peers.py .venv/peers/bin/python

.venv/peers/.installed: | $(BIN)/pip
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install jax==0.10.2 mctx==0.0.71 onnx==1.24.0 onnxruntime==1.32.0 open-spiel==2.0.2 pgx==2.6.0
	touch $@

$(BIN)/pip:
	$(CHECK_PYTHON)
	$(PYTHON) -m venv .venv

$(RUNTIME): pyproject.toml deploy/constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c deploy/constraints.txt -e '.[$(EXTRAS)]'
	$(BIN)/pip check
	touch $@

$(DEVELOPMENT): $(RUNTIME)
	$(BIN)/pip install -c deploy/constraints.txt -e '.[dev]'
	touch $@
