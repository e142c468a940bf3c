"""Sphinx's settings for the manual: `nox -s docs`."""

import tenure

project = "Tenure"
release = tenure.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # many name private classes
napoleon_use_ivar = True  # or an attribute that is also a property is listed twice
default_role = "literal"
html_theme = "furo"
html_show_copyright = False
