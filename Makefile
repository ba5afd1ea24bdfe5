PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
export PATH := $(CURDIR)/$(BIN):$(PATH)

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)

.PHONY: agents demo test matrix check check-python check-agents format docs version dist e2e proof

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q engine lint
	touch $@

demo: $(READY)
	@$(BIN)/python examples/demo.py

agents:
	$(MAKE) --directory agents

test: $(READY)
	$(BIN)/pytest --quiet --numprocesses 3 --dist loadfile

matrix: $(READY)
	$(BIN)/pytest --quiet --numprocesses 2 -m matrix tests/agents tests/servers -k '$(ONLY)'

check: check-python check-agents

check-python: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --config-file= --strict agents/python lint/hatch_build.py
	$(BIN)/lint-imports

check-agents:
	! gofmt -l agents/hook examples | grep .
	cd agents/hook && go vet ./...
	cppcheck --quiet --error-exitcode=1 --enable=warning,performance,portability agents/loader
	cd agents/java && mvn --batch-mode --quiet verify
	cd agents/node && npm install --silent && npm run --silent check

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: $(READY)
	$(BIN)/python -c 'from k8s_grace_lint.manual import page; print(page(), end="")' > docs/rules.md
	sed -i '/^| Server |/,$$d' docs/servers.md
	$(BIN)/python -c 'from k8s_grace_lint.manual import servers_table as t; print(t(), end="")' >> docs/servers.md

version:
	sed -i -E 's/^(version|appVersion): .*/\1: $(VERSION)/' \
		manifests/chart/Chart.yaml examples/helm-post-renderer/plugin.yaml
	git grep -lE '/k8s-grace(-agents)?:[0-9]' -- ':!tests' | \
		xargs sed -i -E 's,(/k8s-grace(-agents)?):[0-9.]+,\1:$(VERSION),'

dist: $(READY)
	for part in . lint drain; do $(BIN)/python -m build --wheel --outdir dist $$part || exit; done
	helm package manifests/chart --destination dist
	cp manifests/install.yaml dist
	$(MAKE) --directory agents java
	cp build/agents/java/agent.jar dist/k8s-grace-agent.jar

e2e: $(READY)
	$(BIN)/pytest --quiet -m cluster tests/e2e -k '$(ONLY)'
	$(BIN)/pytest --quiet -m cluster tests/drill -k '$(FAULTS)'

proof: $(READY)
	$(BIN)/python benchmarks/proof/run.py $(PROOF)
