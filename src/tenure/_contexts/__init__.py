"""The stack of open memory contexts: scopes, workspaces, budgets and `install`."""

from tenure._contexts.budgets import BudgetSettings, budget
from tenure._contexts.failure_notes import add_failure_note
from tenure._contexts.failures import last_failure, owners_by_id, source_failed
from tenure._contexts.installation import install, install_budget, uninstall
from tenure._contexts.operations import managed, raise_allocation_failure, untracked
from tenure._contexts.places import CPU, FILE, cuda_place, ordinal_of, stats, trim
from tenure._contexts.scoped_functions import scoped
from tenure._contexts.scopes import Escape, scope
from tenure._contexts.stack import (
    MemoryContext,
    carry,
    current_context,
    is_generator_function,
    process_state,
    set_installed_handler,
    unmanaged,
)
from tenure._contexts.workspaces import Workspace
from tenure._core import current_account, is_managed

__all__ = [
    "CPU",
    "FILE",
    "BudgetSettings",
    "Escape",
    "MemoryContext",
    "Workspace",
    "add_failure_note",
    "budget",
    "carry",
    "cuda_place",
    "current_account",
    "current_context",
    "install",
    "install_budget",
    "is_generator_function",
    "is_managed",
    "last_failure",
    "managed",
    "ordinal_of",
    "owners_by_id",
    "process_state",
    "raise_allocation_failure",
    "scope",
    "scoped",
    "set_installed_handler",
    "source_failed",
    "stats",
    "trim",
    "uninstall",
    "unmanaged",
    "untracked",
]
