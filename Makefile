PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
SOURCES := $(shell find src/autoctx clients/python/src/autoctx_runtime flows gates scenarios tasks -type f -not -path '*/__pycache__/*' | sort)
# The editable install is a tree of links, so a new file needs a new install.
FILES := $(firstword $(shell echo $(SOURCES) | cksum))
LINKED := build/linked-$(FILES)
EDITABLE := -c constraints.txt --config-settings editable_mode=strict -e

TYPESCRIPT := clients/typescript
# Without npm, the clients are not checked, and their tests skip.
WITH_NPM := ! command -v npm >/dev/null ||

.PHONY: base install demo clients generate test test-fast lint

# The command alone, without the extras and the tools for development. `make install` has them all.
base: $(if $(wildcard .venv/ready),install,.venv/base-$(FILES))

# Most of pip's time would go to compiling modules that are never imported. uv does not read pip's settings.
.venv/base-$(FILES): pyproject.toml constraints.txt clients/python/src/autoctx_runtime/version.py
	$(PYTHON) -m venv .venv
	{ command -v uv >/dev/null && uv pip install -q --python $(BIN)/python $(EDITABLE) .; } || \
		$(BIN)/pip install -q --no-compile --disable-pip-version-check $(EDITABLE) .
	rm -f .venv/base-* && touch $@

install: $(LINKED)

.venv/ready: pyproject.toml constraints.txt clients/python/src/autoctx_runtime/version.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q setuptools $(EDITABLE) '.[dev]'
	touch $@

$(LINKED): .venv/ready
	$(BIN)/pip install -q --no-deps --no-build-isolation -e . --config-settings editable_mode=strict
	$(BIN)/python -m compileall -q build/__editable__.autoctx-*
	rm -f build/linked-* && touch $@

demo: base
	rm -rf build/demo && cp -r examples/helpdesk build/demo
	cd build/demo && $(BIN)/autoctx run tickets.csv --agent agent:route --max-rollouts 800

# One test's agent uses OpenAI's SDK for Node. Without npm, that test skips.
build/node/ready:
	mkdir -p build/node
	! command -v npm || npm install --silent --no-save --no-package-lock --prefix build/node openai@6.30.1
	touch $@

clients/%/node_modules/ready: clients/%/package.json
	$(WITH_NPM) { cd clients/$* && npm install --loglevel=error --ignore-scripts --no-audit --no-fund && touch node_modules/ready; }

# Pi needs Node 22.19. Where the machine's is older and there is no micromamba, Pi's tests skip.
build/pi-node/ready:
	rm -rf $(@D)
	node -e 'process.exit(+(process.versions.node.localeCompare("22.19", "en", { numeric: true }) < 0))' || \
		! command -v micromamba || micromamba create -qy -p $(CURDIR)/$(@D) --override-channels -c conda-forge nodejs=22.22.3
	mkdir -p $(@D) && touch $@

# Packs the npm package into build/.
clients: $(TYPESCRIPT)/node_modules/ready
	mkdir -p build
	$(WITH_NPM) { cd $(TYPESCRIPT) && npm pack --loglevel=error --pack-destination $(CURDIR)/build; }

# After a change of the version, the JSON API, a command, a setting or a public function.
generate: install $(TYPESCRIPT)/node_modules/ready
	$(BIN)/python clients/generate.py
	$(BIN)/python docs/generate.py

# Some tests need sshd, bubblewrap and Chromium. Only root, as in a container, has them installed; for others those skip.
test: install build/node/ready clients clients/pi/node_modules/ready build/pi-node/ready
	test -x /usr/sbin/sshd -a -x /usr/bin/bwrap -a -x /usr/bin/chromium -o "$$(id -u)" != 0 || ! command -v apt-get || \
		{ apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qqy bubblewrap chromium openssh-server; }
	$(WITH_NPM) npm test --prefix $(TYPESCRIPT)
	$(BIN)/pytest -q -n 4 --dist loadfile --no-loadscope-reorder

test-fast: install
	$(BIN)/pytest -q -n 3 -m "not slow and not long" --dist loadfile

# mypy and import-linter do not follow package-dir, so they run inside the tree of links.
lint: install $(TYPESCRIPT)/node_modules/ready clients/pi/node_modules/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/__editable__.autoctx-* && $(BIN)/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/.mypy_cache -p autoctx -p autoctx_runtime
	cd build/__editable__.autoctx-* && $(BIN)/lint-imports --no-cache $(CURDIR)/pyproject.toml
	$(WITH_NPM) npm run lint --prefix $(TYPESCRIPT)
	$(WITH_NPM) $(TYPESCRIPT)/node_modules/.bin/tsc -p clients/pi
