# Each target does its own set-up, in .venv. Pass more arguments with ARGS="...".
PYTHON ?= python3
BIN := .venv/bin
# Tests that run many seeds, or trace every line that a simulated broker runs.
SLOW_SIMULATED := tests/simulation/test_teeth.py tests/simulation/test_replay.py \
	tests/replication/test_heavy_requests.py
EVERYDAY := --dist loadfile --no-loadscope-reorder $(addprefix --ignore ,tests/interop tests/kits tests/planted_bugs $(SLOW_SIMULATED))

# Without cached bytecode, every cluster would compile the package as it starts.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: up test test-quick test-slow lint lint-kits kits interop explore simulate soak bench clean

up: .venv/.run
	@$(BIN)/mqhost up $(ARGS)

test: .venv/.test
	$(BIN)/pytest -n 4 $(EVERYDAY) -m 'not slow' $(ARGS)

# Those of `make test` that start no process.
test-quick: .venv/.test
	$(BIN)/pytest -n 2 $(EVERYDAY) -m 'not processes and not slow' $(ARGS)

# Tests that take seconds each, mostly waiting for clients' own timers.
test-slow: .venv/.test
	$(BIN)/pytest -n 5 $(EVERYDAY) -m slow $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m tools.check_clocks

# Needs Java 17, Maven, Go and Node.
interop: .venv/.test
	$(BIN)/pytest tests/interop $(ARGS)
	$(if $(ARGS),,$(BIN)/pytest --full tests/server/test_three_clients.py tests/server/test_mutations.py)

# The explorer on apps in Java, Go, Node and Python, with its reports. Needs the same as interop.
explore: .venv/.test
	$(BIN)/pytest -n 2 -v -rP tests/planted_bugs $(ARGS)

# Each kit's tests and example, with the drivers in tests/kits/. `make kits-java` runs one language's.
kits: kits-java kits-go kits-node

kits-%: .venv/.test
	$(BIN)/pytest tests/kits -k test_$* $(ARGS)

# Each kit's formatter, linter and type check, and that it has all of `mqhost control`.
lint-kits: lint-kits-java lint-kits-go lint-kits-node .venv/.test
	$(BIN)/pytest tests/kits -k completeness

lint-kits-java:
	mvn --batch-mode --quiet --file kits/java spotless:check checkstyle:check test-compile

lint-kits-go:
	! gofmt -l kits/go tests/kits/go | grep .
	for module in kits/go kits/go/example; do \
		(cd $$module && go vet . && go run honnef.co/go/tools/cmd/staticcheck@v0.8.2 .) || exit; done

lint-kits-node:
	cd kits/node && npm install --no-audit --no-fund --prefer-offline && npm run --silent lint

simulate: .venv/.test
	$(if $(filter --seed --seed=%,$(ARGS)),,$(BIN)/pytest -n 2 $(SLOW_SIMULATED))
	$(BIN)/python -m tests.simulation $(ARGS)

soak: .venv/.test
	$(BIN)/python -m tests.soak $(ARGS)

# Needs Java 17 and Maven, and a machine that is doing nothing else.
bench: .venv/.test
	$(BIN)/python -m bench $(ARGS)

clean:
	rm -rf .venv

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mqhost needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test]'
	@touch $@ .venv/.run

.venv/.lint: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	@touch $@ .venv/.test .venv/.run
