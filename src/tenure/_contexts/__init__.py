"""The stack of open memory contexts: scopes, workspaces, budgets and `install`."""

from tenure._contexts.budgets import Limit, budget
from tenure._contexts.failures import annotate, last_failure, owners, source_failure
from tenure._contexts.file_pools import PathLike, absolute, checked_text
from tenure._contexts.installation import install, install_limit, manage_this_context, uninstall
from tenure._contexts.places import CPU, FILE, cuda_place, ordinal_of, stats, trim
from tenure._contexts.scoped_functions import scoped
from tenure._contexts.scopes import Escape, scope
from tenure._contexts.stack import (
    MemoryContext,
    carry,
    current_account,
    is_managed,
    managed,
    outside,
    raise_allocation_failure,
    runs_later,
    top,
    unmanaged,
    untracked,
)
from tenure._contexts.workspaces import Workspace

__all__ = [
    "CPU",
    "FILE",
    "Escape",
    "Limit",
    "MemoryContext",
    "PathLike",
    "Workspace",
    "absolute",
    "annotate",
    "budget",
    "carry",
    "checked_text",
    "cuda_place",
    "current_account",
    "install",
    "install_limit",
    "is_managed",
    "last_failure",
    "manage_this_context",
    "managed",
    "ordinal_of",
    "outside",
    "owners",
    "raise_allocation_failure",
    "runs_later",
    "scope",
    "scoped",
    "source_failure",
    "stats",
    "top",
    "trim",
    "uninstall",
    "unmanaged",
    "untracked",
]
