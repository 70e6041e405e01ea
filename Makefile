PYTHON ?= python3
PEERS ?= ../shared/peers
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
BIN := .venv/bin

.PHONY: run test test-slow lint test-mpio test-cluster test-install bench clean

run: .venv/ready  ## simulate an example on two ranks
	$(BIN)/eidola run configs/all-reduce.yaml -n 2 -o all-reduce.h5

test: .venv/ready
	$(BIN)/pytest --numprocesses=2

test-slow: .venv/ready  ## without the JIT, at full size, and the docs' commands
	$(BIN)/pytest --numprocesses=2 -m slow

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# -x and `-m mpi4py` make a failure on one rank end the others.
test-mpio: .conda/ready  ## the parallel HDF5 writer, in a conda-forge environment
	for ranks in 2 3 5; do \
	  MPIR_CVAR_ENABLE_HEAVY_YIELD=1 MPIEXEC_TIMEOUT=900 .conda/bin/mpiexec -n $$ranks \
	    .conda/bin/python -m mpi4py -m pytest -q -x --only-mpi -p no:cacheprovider \
	    tests/results/test_mpio.py || exit 1; \
	done

test-cluster: .venv/ready  ## as root, with Debian's slurm-wlm, munge and iproute2
	$(BIN)/pytest -m cluster tests/cluster

test-install:  ## install from a wheel and from git, outside the checkout
	PYTHON=$(PYTHON) bash tests/install.sh

bench: .venv/ready  ## set HTSIM and HTSIM_UEC to htsim_roce and htsim_uec to time them too
	$(BIN)/python -m analysis.bench $(PEERS)
	$(BIN)/python -m analysis.survey
	$(BIN)/python -m analysis.survey --large

clean:
	rm -rf .venv .conda

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[mpich,test,lint]'
	touch $@

.conda/ready: environment.yml pyproject.toml
	@test -n "$(CONDA)" || { echo "this needs micromamba, mamba or conda"; exit 1; }
	rm -rf .conda
	$(CONDA) env create --quiet --yes --prefix $(CURDIR)/.conda --file environment.yml
	.conda/bin/pip install --quiet --editable '.[test]'
	touch $@
