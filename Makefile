# Each target first installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin
CUDA := $(shell nvidia-smi -L >/dev/null 2>&1 && echo ,cuda12)
# For the accuracy targets on real data.
CMA ?= $(TCJAX_REFERENCE_DATA)/tracks/cma
ERA5 ?= $(TCJAX_REFERENCE_DATA)/fields/era5-2016
FOLDS := 0 1 2 3 4

.PHONY: demo install test lint benchmark accuracy-simulated accuracy-cliper accuracy-2016

demo: .venv/has-test
	$(BIN)/python train.py --config configs/afr.py

install: .venv/has-test

test: .venv/has-test
	$(BIN)/pytest

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/has-benchmark
	$(BIN)/python -m benchmarks.simvp_step

accuracy-simulated: demo
	$(BIN)/tcjax train --config cliper --data runs/afr-demo/dataset --workdir runs/cliper-simulated
	$(BIN)/python -m benchmarks.field_skill runs/afr-demo runs/cliper-simulated

accuracy-cliper: datasets/cliper
	$(BIN)/tcjax train --config cliper --data $<
	$(BIN)/tcjax evaluate --model runs/cliper --data $< --out scores/cliper

accuracy-2016: datasets/afr_2016
	for k in $(FOLDS); do $(BIN)/tcjax train --config afr_2016 --data $< --split.fold $$k || exit; done
	$(BIN)/tcjax evaluate --model $(FOLDS:%=runs/afr_2016-fold%) --data $< --out scores/afr_2016

datasets/cliper: | .venv/has-test
	$(BIN)/tcjax prepare --config cliper --tracks "$(CMA)" --out $@

datasets/afr_2016: | .venv/has-test
	$(BIN)/tcjax prepare --config afr_2016 --tracks "$(CMA)/CH2016BST.txt" --fields "$(ERA5)" --out $@

# One stamp for each extra in pyproject.toml.
.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*$(CUDA)]"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
