PYTHON ?= python3
BIN := .venv/bin
# uv installs no bytecode. Python must cache its own, or each test process would compile it again.
unexport PYTHONDONTWRITEBYTECODE

# The parts of the slow tests, as in tests/support/parts.py. Tracing uses one core, so the parts
# that mostly trace get several workers.
TRACING := contracts models recipes releases serving
ALONE := training manual install
LEARNING := $(addprefix learn-,classification segmentation detection panoptic video gan oriented keypoints)
SLOW := $(addprefix test-slow-,$(TRACING) $(ALONE) $(LEARNING))
# On two cores, the third worker runs while another waits for a download or a process.
WORKERS := -n 3 --dist loadgroup --no-loadscope-reorder

.PHONY: setup demo test test-slow $(SLOW) test-peers lint benchmark

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable ".[dev,onnx,litert,serve,s3,text]"
	touch $@

.venv/.peers-installed: .venv/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[peers]"
	touch $@

# These need older NumPy and Pillow than we pin, so they get an environment of their own.
.venv/label-tools/.installed: .venv/.installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python datumaro==1.13.12 label-studio-sdk==2.1.2
	touch $@

demo: setup
	$(BIN)/python recipes/segmentation_voc.py --model_name=DeepLabV3

test: setup
	$(BIN)/pytest $(WORKERS) -m "not slow and not peers"

test-slow:
	$(MAKE) --keep-going --jobs=1 $(SLOW)

$(SLOW): test-slow-%: setup
	$(BIN)/pytest $(if $(filter $*,$(TRACING)),$(WORKERS)) -m "slow(part='$*')"

test-peers: .venv/.peers-installed .venv/label-tools/.installed
	$(BIN)/pytest -m peers

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.peers-installed
	$(BIN)/python -m benchmarks $(if $(VOC),--voc="$(VOC)")
