import h5py

FILE = h5py.File("in memory", "w", driver="core", backing_store=False)
NAMES = FILE.create_dataset("names", (4,), dtype=h5py.string_dtype(), fillvalue=b"unknown")


def test_fill_value():
    assert NAMES.fillvalue == b"unknown"
