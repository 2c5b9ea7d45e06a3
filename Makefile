PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-oldest lint clean

demo: $(VENV)/.plain
	$(BIN)/streamcatoni demo

test: $(VENV)/.test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --quiet

# The same tests with the oldest version that pyproject.toml allows of each dependency.
test-oldest: $(VENV)/.plain
	$(BIN)/python -m pip install --quiet uv
	$(PYTHON) -m venv --clear $(VENV)-oldest
	$(BIN)/uv pip compile --quiet pyproject.toml --extra all --resolution lowest-direct \
		--no-deps --python $(VENV)-oldest/bin/python --output-file $(VENV)-oldest/oldest.txt
	$(VENV)-oldest/bin/python -m pip install --quiet -r $(VENV)-oldest/oldest.txt --editable ".[test]"
	$(VENV)-oldest/bin/pytest --numprocesses auto --maxprocesses 4 --quiet

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

clean:
	rm -rf $(VENV) $(VENV)-oldest

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plain: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@

# mypy reads the types of the optional libraries too.
$(VENV)/.lint: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test,lint]"
	touch $@ $(VENV)/.test
