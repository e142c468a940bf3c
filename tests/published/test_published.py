"""`pytest --leaks` on the releases that had published leaks. This downloads them."""

import re

import pytest

from support.published.corpus import LEAKS
from support.published.runs import reproducer

# What the finding must say, by test. docs/benchmarks.md lists the leaks that the gate misses.
WHERE = {
    "test_large_integer": [
        "Leaked: raw memory from Python's allocator",  # the digits, which were copied to be parsed
        r"Allocated at in_ujson\.py:\d+",
        r"JSON_DecodeObject \(ujson.*\.so\)",
    ],
    "test_istr": [r"Gains references: the type multidict\..*istr", r"rises at in_multidict\.py:"],
    "test_items_difference": ["Gains references: the constant 'k'", r"rises at in_multidict\.py:"],
    "test_fill_value": [r"Allocated at .*dataset\.py:\d+", r"H5Pget_fill_value \(libhdf5"],
    "test_str_of_a_scalar": ["Gains references: INT32"],
    "test_failed_write": ["Leaked objects: str$", r"objToJSONFile \(ujson"],
    "test_copy_of_raw": ["Leaked objects: bytes$", r"Raw_copy \("],
    "test_extension": ["Leaked objects: bytes$", r"mpack_decode_ext \("],
    "test_rejected_argument": [r"Leaked objects: rapidjson\.RawJSON$", r"rapidjson\.cpp:\d+\)"],
    "test_skipped_key": ["Leaked objects: tuple$", r"encoder_dict_iteritems \(.*_speedups\.c:\d+"],
    "test_text": ["Leaked objects: int$", r"_imagingft.*\.so\+0x"],  # it has no symbols
    "test_validator_in_a_cycle": ["Leaked objects: .*SchemaValidator"],
    "test_identifying_a_crs": [r"\(libproj"],
}
CAUGHT = [each for each in LEAKS if each.test in WHERE]
FIXED = [each for each in LEAKS if each.fixed]


def check(leak, version):
    (result,) = reproducer(leak, version).check_for_leaks()[0].values()
    return result


@pytest.mark.parametrize("leak", CAUGHT, ids=str)
def test_leak_is_caught_and_placed(leak):
    result = check(leak, leak.leaking)
    assert result["verdict"] == "leak"
    for pattern in WHERE[leak.test]:
        assert re.search(pattern, "\n".join(result["where"]), re.MULTILINE)


@pytest.mark.parametrize("leak", FIXED, ids=str)
def test_fixed_release_is_clean(leak):
    assert check(leak, leak.fixed)["verdict"] == "clean"


@pytest.mark.parametrize("leak", LEAKS, ids=str)
def test_witness_sees_the_leak_only_before_the_fix(leak):
    (grown,) = reproducer(leak, leak.leaking).witness().values()
    assert grown
    if leak.fixed:
        assert list(reproducer(leak, leak.fixed).witness().values()) == [[]]
