"""Recognises the marks that a reply only quotes: an earlier mail has them between the same words.

Only letters, digits and tick boxes are compared, so the style of quoting and the line breaks do not
matter. A mark that someone types into a quotation has new neighbours, so it is not a copy.
"""

from functools import cache
from itertools import product

from tenure_release.tally.text.lines import (
    MARK_CONTEXT,
    MAX_MARKS,
    Mark,
    Origin,
    ParsedText,
    comparable,
)

_CONTEXT = 16  # letters compared on each side
_DISTINCTIVE = 12  # letters that identify a line; "non-binding" has fewer

_Key = tuple[str, str, str]  # a mark's sign, and the letters before and after it


class QuotationFilter:
    """Removes quoted marks from the replies to one call. Give it the replies in order."""

    def __init__(self, call: ParsedText) -> None:
        self.call, self.index = call, cache(self._index)
        self.written = set(self.index(call))  # the marks that anyone has written so far

    def remove_copies(self, parsed: ParsedText, parent: ParsedText) -> ParsedText:
        """Return the text with only the marks that are new in it."""
        if parsed is self.call or len(parsed.marks) > MAX_MARKS:
            return parsed
        new = [mark for mark in parsed.marks if not self._is_copy(parsed, mark, parent)]
        for mark in (mark for mark in new if mark.is_own):
            # Ignore the heading below a -1: every reply has it, so it identifies none of them.
            self.written.update(_keys(parsed, mark, Origin.OWN if mark.vote < 0 else None))
        return ParsedText(parsed.lines, new, parent)

    def _is_copy(self, parsed: ParsedText, mark: Mark, parent: ParsedText) -> bool:
        """The less clearly a mark is quoted, the more of its surroundings must match."""
        origin, index = mark.line.origin, self.index(self.call if mark.is_own else parent)
        keys = _keys(parsed, mark, within=None if origin is Origin.BELOW else origin)
        alone, key = keys[0], keys[-1]
        if origin is Origin.QUOTED:
            # The sender may have removed the lines around it, so one distinctive line is enough.
            by_line = alone in index and len(alone[1] + alone[2]) >= _DISTINCTIVE
            # A quotation that drops empty lines makes a heading seem to go on further.
            wide = _keys(parsed, mark, origin, past_boundaries=True)[-1]
            distinct = mark.vote >= 0 or len(key[1] + key[2]) >= _DISTINCTIVE
            return by_line or key in index or wide in index or (distinct and key in self.written)
        if origin is Origin.OWN:  # voters often write the same words, so compare only with the call
            in_line = len(alone[1]) == _CONTEXT and alone in index
            return in_line or (len(key[1]) == _CONTEXT and index.get(key, False))
        return origin is Origin.BELOW and index.get(key, False)

    def _index(self, parsed: ParsedText) -> dict[_Key, bool]:
        """Map each key that a quotation of the mail can have to whether a full quotation has it."""
        index: dict[_Key, bool] = {}
        for mark in parsed.marks:
            # Cutting the call down to one of its choices is a way to vote.
            is_choice = parsed is self.call or not mark.is_own
            for key in _keys(parsed, mark, past_boundaries=True):
                if key[1] or not is_choice:
                    index.setdefault(key, False)
            index[_keys(parsed, mark)[-1]] = True
        return index


def _keys(
    parsed: ParsedText, mark: Mark, within: Origin | None = None, *, past_boundaries: bool = False
) -> list[_Key]:
    """Return a key for each range of lines around a mark, from its own line to the widest range."""
    lefts, rights = [comparable(mark.before)[-_CONTEXT:]], [comparable(mark.after)[:_CONTEXT]]
    for line in reversed(parsed.lines[max(0, mark.row - _CONTEXT) : mark.row]):
        ends = within not in (None, line.origin) or (line.is_boundary and not past_boundaries)
        if len(lefts[-1]) == _CONTEXT or ends:
            break
        lefts.append((comparable(line.text[-MARK_CONTEXT:]) + lefts[-1])[-_CONTEXT:])
    for line in parsed.lines[mark.row + 1 : mark.row + 1 + _CONTEXT]:
        ends = within not in (None, line.origin) or (within is Origin.OWN and line.is_boundary)
        if len(rights[-1]) == _CONTEXT or ends:
            break
        rights.append((rights[-1] + comparable(line.text[:MARK_CONTEXT]))[:_CONTEXT])
    return list(product([mark.sign], lefts, rights))
