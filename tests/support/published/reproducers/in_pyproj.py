from pyproj import CRS


def test_identifying_a_crs():
    assert CRS.from_epsg(3857).to_epsg() == 3857
