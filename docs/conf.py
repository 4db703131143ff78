"""The documentation site. The reference is generated from the installed package's docstrings."""

import pcakit

project = "pcakit"
release = pcakit.__version__
extensions = ["myst_parser", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["_templates"]
html_theme = "furo"
html_title = f"pcakit {release}"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["tables.css"]
# Quoted option values must stay as they are typed.
smartquotes = False

default_role = "py:obj"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False


def _skip(app, what, name, member, skip, options):
    """Leaves out scikit-learn's own methods, and the attributes that a class's docstring lists."""
    ours = (getattr(member, "__module__", None) or "").startswith("pcakit")
    return skip or not (ours and callable(member))


def setup(app):
    app.connect("autodoc-skip-member", _skip)
