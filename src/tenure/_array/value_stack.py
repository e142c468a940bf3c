"""Reads the operands of the instruction that a frame is running, from the interpreter's stack.

The interpreter keeps the top of the stack in a register. But the stack has the same depth each time
that an instruction runs, so the bytecode tells where the top is.
"""

import ctypes
import dis
import sys
import weakref
from types import CodeType, FrameType

_WORD = ctypes.sizeof(ctypes.c_size_t)
_JUMPS = frozenset(dis.hasjrel)
_NO_NEXT = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_")

# The instructions that apply an operator, and how many words each takes from the stack.
_WORDS = {"BINARY_OP": 2, "UNARY_NEGATIVE": 1, "UNARY_INVERT": 1, "UNARY_POSITIVE": 1}
_UNARY_PLUS = "INTRINSIC_UNARY_POSITIVE"  # from Python 3.12
_CALLS = ("CALL", "PRECALL")

# By the id of each code object: what removes the entry, and `_operand_slots` of that code.
_known: dict[int, tuple[object, dict[int, range]]] = {}


def running_operands(frame: FrameType, variables: int) -> list[int]:
    """Return the words that the running instruction will pop, given the frame's first variable's
    address. The word of a strong reference is the object's id. That of a borrowed one is odd.

    There are two words for a binary operator, one for a unary operator, and three for a call with
    one argument. There are none for any other instruction.
    """
    code = frame.f_code
    if (key := id(code)) not in _known:
        forget = _known.pop
        _known[key] = weakref.ref(code, lambda _: forget(key, None)), _operand_slots(code)
    slots = _known[key][1].get(frame.f_lasti, ())
    return [ctypes.c_size_t.from_address(variables + slot * _WORD).value for slot in slots]


def _operand_slots(code: CodeType) -> dict[int, range]:
    """By each operator's offset, where its operands are, in words from the first variable."""
    bytecode = dis.Bytecode(code)
    instructions = list(bytecode)
    index_at = {each.offset: index for index, each in enumerate(instructions)}
    handlers = bytecode.exception_entries  # type: ignore[attr-defined]
    pending = [(0, 0), *((each.target, each.depth + each.lasti + 1) for each in handlers)]
    bottom = len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)
    depths: dict[int, int] = {}
    slots = {}
    while pending:
        offset, depth = pending.pop()
        if depths.get(offset, depth) != depth or not 0 <= depth <= code.co_stacksize + 1:
            return {}  # this is not bytecode as Python's compiler makes it
        if offset in depths:
            continue
        depths[offset], index = depth, index_at[offset]
        instruction = instructions[index]
        if 0 < (count := _word_count(instruction)) <= depth:
            slots[offset] = range(bottom + depth - count, bottom + depth)
        if instruction.opcode in _JUMPS and instruction.opname != "END_ASYNC_FOR":
            pending.append((instruction.argval, depth + _effect(instruction, jump=True)))
        if _continues(instruction) and index + 1 < len(instructions):
            following = instructions[index + 1].offset
            pending.append((following, depth + _effect(instruction, jump=False)))
    return slots


def _continues(instruction: dis.Instruction) -> bool:
    return not instruction.opname.startswith(_NO_NEXT) or instruction.opname.endswith("_OR_POP")


def _word_count(instruction: dis.Instruction) -> int:
    if instruction.opname in _CALLS:
        return 3 if instruction.arg == 1 else 0
    is_plus = instruction.opname == "CALL_INTRINSIC_1" and instruction.argrepr == _UNARY_PLUS
    return 1 if is_plus else _WORDS.get(instruction.opname, 0)


def _effect(instruction: dis.Instruction, *, jump: bool) -> int:
    """As `dis.stack_effect`, but corrected where that differs from what the interpreter does."""
    if instruction.opname == "RETURN_GENERATOR":
        return 1  # the value that is first sent in
    if sys.version_info < (3, 12) and instruction.opname in _CALLS:
        return -1 - (instruction.arg or 0) if instruction.opname == "CALL" else 0
    return dis.stack_effect(instruction.opcode, instruction.arg, jump=jump)
