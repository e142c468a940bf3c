"""Show that a mark is a copy: an earlier mail has it between the same letters.

Only letters, digits and boxes are compared, so neither the style of a quotation nor its line breaks
matter. A mark that is typed into a quotation has other neighbours than any that was there before.
"""

from functools import cache
from itertools import product

from tenure_release.tally.quoting import MAX_MARKS, REACH, Mark, Place, Writing, letters

_CONTEXT = 16  # letters compared on each side
_ENOUGH = 12  # more than "non-binding" has

_Key = tuple[str, str, str]  # a mark's sign, and the letters before and after it


class Copies:
    """Is given the replies to a call in order."""

    def __init__(self, call: Writing) -> None:
        self.call, self.index = call, cache(self._index)
        self.written = set(self.index(call))  # by anyone so far, in their own words

    def without(self, writing: Writing, parent: Writing) -> Writing:
        """The mail with only the marks that are new in it."""
        if writing is self.call or len(writing.marks) > MAX_MARKS:
            return writing
        new = [mark for mark in writing.marks if not self._is_copy(writing, mark, parent)]
        for mark in (mark for mark in new if mark.is_own):
            # A heading below a -1 does not tell it from another: every reply has the same one.
            self.written.update(_keys(writing, mark, Place.OWN if mark.vote < 0 else None))
        return Writing(writing.lines, new, parent)

    def _is_copy(self, writing: Writing, mark: Mark, parent: Writing) -> bool:
        """The less that sets a mark off from the sender's own words, the more must match."""
        place, index = mark.line.place, self.index(self.call if mark.is_own else parent)
        keys = _keys(writing, mark, within=None if place is Place.BELOW else place)
        alone, key = keys[0], keys[-1]
        if place is Place.QUOTED:  # lines may have been cut, so a long one is enough to go by
            of_parent = key in index or (alone in index and len(alone[1] + alone[2]) >= _ENOUGH)
            distinct = mark.vote >= 0 or len(key[1] + key[2]) >= _ENOUGH
            return of_parent or (distinct and key in self.written)
        if place is Place.OWN:  # two voters may well write the same, so only a paste of the call
            in_line = len(alone[1]) == _CONTEXT and alone in index
            return in_line or (len(key[1]) == _CONTEXT and index.get(key, False))
        return place is Place.BELOW and index.get(key, False)

    def _index(self, writing: Writing) -> dict[_Key, bool]:
        """The keys that a quotation of the mail can have, and whether an uncut one has them."""
        index: dict[_Key, bool] = {}
        for mark in writing.marks:
            *cut, whole = _keys(writing, mark)
            # Cutting the call down to one of its choices is a way to vote.
            is_choice = writing is self.call or not mark.is_own
            for key in cut:
                if key[1] or not is_choice:
                    index.setdefault(key, False)
            index[whole] = True
        return index


def _keys(writing: Writing, mark: Mark, within: Place | None = None) -> list[_Key]:
    """One for each choice of the lines around a mark, from its own line alone to all of them."""
    lefts, rights = [letters(mark.before)[-_CONTEXT:]], [letters(mark.after)[:_CONTEXT]]
    for line in reversed(writing.lines[max(0, mark.row - _CONTEXT) : mark.row]):
        if len(lefts[-1]) == _CONTEXT or within not in (None, line.place) or line.is_frame:
            break
        lefts.append((letters(line.text[-REACH:]) + lefts[-1])[-_CONTEXT:])
    for line in writing.lines[mark.row + 1 : mark.row + 1 + _CONTEXT]:
        ends = within not in (None, line.place) or (within is Place.OWN and line.is_frame)
        if len(rights[-1]) == _CONTEXT or ends:
            break
        rights.append((rights[-1] + letters(line.text[:REACH]))[:_CONTEXT])
    return list(product([mark.sign], lefts, rights))
