"""Sphinx's settings for the manual: `nox -s docs`."""

import tenure

# Sphinx looks for the docstrings of a class's attributes in the source of its `__module__`. So the
# packages that it imports from here on must keep their private module names.
tenure._pickles._set_module = lambda public, package: None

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
