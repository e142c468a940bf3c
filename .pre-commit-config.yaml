# The quick half of `ci/nox -s lint`. The tools come from the `dev` dependency group, so their
# versions are pinned in one place, ci/constraints.txt. See CONTRIBUTING.md.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types: [python]
      - id: clang-format
        name: clang-format
        entry: clang-format -i
        language: system
        files: \.(c|h|cu)$
      - id: import-linter
        name: layers of Python
        entry: lint-imports
        language: system
        types: [python]
        pass_filenames: false
      - id: check-layout
        name: layers of C, and sizes of folders
        entry: python ci/check_layout.py
        language: system
        pass_filenames: false
