"""The published leaks. Each has a test in `reproducers/`."""

from typing import NamedTuple


class Leak(NamedTuple):
    package: str
    leaking: str
    fixed: str | None  # None if no release has the fix yet
    test: str
    source: str  # the repository on GitHub and the number of the report, or an advisory
    summary: str

    def __str__(self):
        return f"{self.package}-{self.leaking}-{self.test}"

    @property
    def module(self):
        name = self.package.removeprefix("python-").replace("-", "_")
        return f"support.published.reproducers.in_{name}"


# The leak gate was designed with these in view.
KNOWN_BEFORE = [
    Leak("ujson", "5.11.0", "5.12.0", "test_large_integer",
         "CVE-2026-32874", "`loads` of an integer past 64 bits"),
    Leak("multidict", "6.7.1", "6.8.0", "test_istr",
         "aio-libs/multidict#1311", "`istr`: a reference to its type"),
    Leak("multidict", "6.8.0", "6.9.1", "test_items_difference",
         "aio-libs/multidict#1413", "`items() - other`: references to the operand's items"),
    Leak("h5py", "3.16.0", None, "test_fill_value",
         "h5py/h5py#2960", "`fillvalue` of a string dataset"),
    Leak("numpy", "1.25.1", "1.25.2", "test_str_of_a_scalar",
         "numpy/numpy#24211", "`str` of a scalar: a reference to its dtype"),
]  # fmt: skip

# These were chosen before the gate had run on any of them.
CHOSEN_BLIND = [
    Leak("ujson", "5.12.0", "5.12.1", "test_failed_write",
         "CVE-2026-44660", "`dump` to a file that fails"),
    Leak("msgspec", "0.18.6", "0.19.0", "test_copy_of_raw",
         "msgspec/msgspec#709", "`Raw.copy`"),
    Leak("msgspec", "0.19.0", "0.20.0", "test_pattern",
         "msgspec/msgspec#899", "`Meta(pattern=...)`: a reference to the cached pattern"),
    Leak("msgspec", "0.21.1", "0.22.0", "test_extension",
         "msgspec/msgspec#1108", "Decoding an `Ext`"),
    Leak("python-rapidjson", "1.23", "1.25", "test_rejected_argument",
         "python-rapidjson/python-rapidjson#239", "`RawJSON` of a wrong argument"),
    Leak("simplejson", "3.20.2", "4.0.0", "test_skipped_key",
         "simplejson/simplejson#352", "`dumps` that skips a key"),
    Leak("pillow", "10.1.0", "10.2.0", "test_text",
         "python-pillow/Pillow#7694", "Drawing text"),
    # 2.15.0 has the fix, but each validator there leaks a reference to its type (PyO3/pyo3#6223).
    Leak("pydantic-core", "2.14.6", "2.50.5", "test_validator_in_a_cycle",
         "pydantic/pydantic-core#1100", "A validator in a reference cycle"),
    Leak("pyproj", "3.4.0", "3.4.1", "test_identifying_a_crs",
         "pyproj4/pyproj#1178", "`CRS.to_epsg`"),
    Leak("numpy", "2.1.2", "2.1.3", "test_python_scalar_in_copyto",
         "numpy/numpy#27666", "`copyto` from a float: a reference to the dtype"),
]  # fmt: skip

LEAKS = KNOWN_BEFORE + CHOSEN_BLIND
