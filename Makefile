# Each target first installs what it needs into .venv.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
CUDA := $(shell nvidia-smi -L >/dev/null 2>&1 && echo ,cuda13)
# For the accuracy targets on real data.
CMA ?= $(TCJAX_REFERENCE_DATA)/tracks/cma
JTWC ?= $(TCJAX_REFERENCE_DATA)/tracks/jtwc
HURDAT2 ?= $(TCJAX_REFERENCE_DATA)/tracks/hurdat2
ADECKS ?= $(TCJAX_REFERENCE_DATA)/guidance/adecks
ERA5 ?= $(TCJAX_REFERENCE_DATA)/fields/era5-2016
CONFIG ?= afr_2016
ZOO := afr htafr afrgru resnet_lstm cliper
BASIN := --config resnet_lstm --simulation.storms_per_season 2 --split.years 2011 2022 \
	--split.validation_years 2022 --split.test_years 2015 2016 2017
FOLDS := 0 1 2 3 4
WORKERS ?= 2
# What an image with JAX, PyTorch and the usual scientific libraries still lacks.
LACKING ?= annotated-types antimeridian array-record basemap-data cftime chardet cyclopts \
	docstring-parser et-xmlfile grain loky netCDF4 openpyxl platformdirs portpicker pydantic \
	pydantic-core rich-rst shapely tensorboardX typing-inspection

.PHONY: demo install test test-all test-gpu lint api benchmark full-size-resnet
.PHONY: benchmark-h100 benchmark-prepare benchmark-profile benchmark-scale gpu-wheels
.PHONY: weights-cliper-wnp weights-cliper-global weights-afr-wnp-2016 weights-extrapolation weights-life
.PHONY: accuracy-simulated accuracy-bfloat16 accuracy-zoo accuracy-cliper accuracy-jtwc accuracy-2016
.PHONY: accuracy-live accuracy-life

demo: .venv/has-test
	$(BIN)/python train.py --config configs/afr.py

install: .venv/has-test

test: .venv/has-test
	$(BIN)/pytest -n $(WORKERS) --dist loadfile -m "not slow"

test-all: .venv/has-test
	$(BIN)/pytest -n $(WORKERS) --dist loadfile

test-gpu: .venv/has-test
	$(BIN)/python -c "import jax; jax.devices('gpu')"
	$(BIN)/pytest -n $(WORKERS) --gpu -m gpu

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

api: .venv/has-test
	$(BIN)/python docs/make_api.py

benchmark: .venv/has-benchmark
	mkdir -p scores
	$(BIN)/python benchmarks/run.py --out scores/speed.csv

benchmark-h100: .venv/h100/has-cuda13
	mkdir -p scores
	.venv/h100/bin/python -m benchmarks.h100 --out scores/h100.csv

gpu-wheels:
	$(PYTHON) -m pip download --quiet --dest wheels --no-deps --only-binary :all: --python-version 3.12 \
		--platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 $(LACKING)

benchmark-prepare: .venv/has-benchmark
	$(BIN)/python -m benchmarks.prepare datasets/generated

benchmark-profile: .venv/has-benchmark
	$(BIN)/python -m benchmarks.breakdown

benchmark-scale: .venv/has-benchmark
	$(BIN)/python -m benchmarks.scale datasets/generated

demo-%: .venv/has-test
	$(BIN)/python train.py --config configs/$*.py

accuracy-simulated: demo demo-cliper
	$(BIN)/python -m benchmarks.field_skill runs/afr-demo runs/cliper-demo

accuracy-bfloat16: demo
	$(BIN)/tcjax train --config afr --model.precision bfloat16 --workdir runs/afr-demo-bfloat16
	$(BIN)/tcjax evaluate --model runs/afr-demo-bfloat16 runs/afr-demo --data runs/afr-demo/dataset --out scores/bfloat16

accuracy-zoo: $(ZOO:%=demo-%)
	$(BIN)/tcjax evaluate --model $(ZOO:%=runs/%-demo) --data $(ZOO:%=runs/%-demo/dataset) --out scores/zoo

full-size-resnet: .venv/has-test
	test -d datasets/basin || $(BIN)/tcjax prepare $(BASIN) --tracks simulated --out datasets/basin
	$(BIN)/tcjax train $(BASIN) --data datasets/basin --train.batch_size 4 --max-steps 3

accuracy-cliper: datasets/cliper
	$(BIN)/tcjax train --config cliper --data $<
	$(BIN)/tcjax evaluate --model runs/cliper --data $< --out scores/cliper

accuracy-jtwc: datasets/jtwc
	$(BIN)/tcjax train --config resnet_lstm_tracks --data $<
	$(BIN)/tcjax evaluate --model runs/resnet_lstm_tracks --data $< --out scores/jtwc \
		--map-storms Saola Damrey Longwang --map-lead 6

accuracy-live: .venv/has-test
	$(BIN)/python -m benchmarks.live_rules --cma "$(CMA)" --hurdat2 "$(HURDAT2)" --adecks "$(ADECKS)"

accuracy-life: datasets/cliper datasets/ibtracs
	$(BIN)/python -m benchmarks.life cliper-wnp datasets/cliper
	$(BIN)/python -m benchmarks.life cliper-global datasets/ibtracs

accuracy-2016: datasets/afr_2016
	for k in $(FOLDS); do $(BIN)/tcjax train --config $(CONFIG) --data $< --split.fold $$k || exit; done
	$(BIN)/tcjax evaluate --model $(FOLDS:%=runs/$(CONFIG)-fold%) --data $< --out scores/$(CONFIG)

# Each writes weights/NAME, which is what tcjax/store/shipped/NAME holds, and scores it.
weights-cliper-wnp: datasets/cliper
	for k in $(FOLDS); do $(BIN)/tcjax train --config cliper_wnp --data $< --split.folds 5 --split.fold $$k || exit; done
	$(BIN)/python -m benchmarks.real_time $< $(FOLDS:%=runs/cliper_wnp-fold%)
	$(BIN)/tcjax train --config cliper_wnp --data $<
	$(BIN)/tcjax export --model runs/cliper_wnp --folds $(FOLDS:%=runs/cliper_wnp-fold%) --data $< --out weights/cliper-wnp
	$(BIN)/tcjax evaluate --model weights/cliper-wnp --data $< --out scores/cliper-wnp
	$(BIN)/python -m benchmarks.real_time $< weights/cliper-wnp

weights-cliper-global: datasets/ibtracs
	$(BIN)/tcjax train --config cliper_global --data $<
	$(BIN)/tcjax export --model runs/cliper_global --out weights/cliper-global
	$(BIN)/tcjax evaluate --model weights/cliper-global --data $< --out scores/cliper-global

# It learns along the shipped track models' forecasts, so put any new ones in their place first.
weights-life: datasets/cliper datasets/ibtracs
	$(BIN)/python -m tcjax.training.life --out weights/life \
		--source cliper-wnp datasets/cliper --source cliper-global datasets/ibtracs

weights-extrapolation: datasets/ibtracs
	$(BIN)/tcjax export --model extrapolation --data $< --out weights/extrapolation

STEERED = $(BIN)/tcjax train --config afr_wnp_2016 --data $< --init-from runs/afr_wnp_2016-demo
weights-afr-wnp-2016: datasets/afr_2016 demo-afr_wnp_2016
	for k in $(FOLDS); do $(STEERED) --split.fold $$k || exit; done
	$(BIN)/tcjax evaluate --model $(FOLDS:%=runs/afr_wnp_2016-fold%) cliper-wnp --data $< --split all --out scores/afr-wnp-2016
	$(STEERED) --split.folds 0 --split.test_years
	$(BIN)/tcjax export --model runs/afr_wnp_2016 --folds $(FOLDS:%=runs/afr_wnp_2016-fold%) --data $< --out weights/afr-wnp-2016

datasets/ibtracs: | .venv/has-test
	$(BIN)/tcjax prepare --config cliper_global --tracks ibtracs --out $@

datasets/cliper: | .venv/has-test
	$(BIN)/tcjax prepare --config cliper --tracks "$(CMA)" --out $@

datasets/jtwc: | .venv/has-test
	$(BIN)/tcjax prepare --config resnet_lstm_tracks --tracks "$(JTWC)"/bwp200[1-5].zip --out $@

datasets/afr_2016: | .venv/has-test
	$(BIN)/tcjax prepare --config afr_2016 --tracks "$(CMA)/CH2016BST.txt" --fields "$(ERA5)" --out $@

# One stamp for each extra in pyproject.toml.
.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*$(CUDA)]"
	touch $@

# CUDA's compiler, on a machine with no GPU, stays out of the other targets' way.
.venv/h100/has-cuda13: pyproject.toml
	$(PYTHON) -m venv .venv/h100
	.venv/h100/bin/pip install --quiet --editable ".[cuda13]"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
