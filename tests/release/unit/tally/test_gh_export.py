"""The export that the manual and the error messages ask for works with an old gh."""

import re

from support.release import ROOT

# As `gh issue view --json` lists them in version 2.23. gh refuses any other.
DEBIAN_12_FIELDS = {
    *("assignees", "author", "body", "closed", "closedAt", "comments", "createdAt", "id", "labels"),
    *("milestone", "number", "projectCards", "reactionGroups", "state", "title", "updatedAt"),
    "url",
}


def test_each_gh_command_asks_only_for_fields_that_debian_12_has():
    for folder, pattern in (("docs", "*.md"), ("release/src", "*.py")):
        text = "".join(file.read_text() for file in (ROOT / folder).rglob(pattern))
        lists = re.findall(r"--json (\w+(?:,\w+)+)", text)
        assert lists
        assert set(",".join(lists).split(",")) <= DEBIAN_12_FIELDS
