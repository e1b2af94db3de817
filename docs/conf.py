"""Sphinx settings. Neither the build nor the built pages need a network."""

import re

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

import skdistreg

project = "skdistreg"
author = copyright = "The skdistreg developers"
release = skdistreg.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates", "results"]  # results are only included

autodoc_typehints = "none"  # the docstrings give types and shapes
numpydoc_show_class_members = False  # the class template documents them
smartquotes = False  # which would curl the quotes of default="auto"
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"(^|[\\/])(?!plot_)[^\\/]*$",
    "download_all_examples": False,
    "remove_config_comments": True,
    "write_computation_times": False,
}

html_theme = "furo"
html_title = f"skdistreg {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_math_renderer = "mathml"


def write_mathml(translator, node):
    """Write a formula as MathML, which browsers show without fetching a script."""
    block = isinstance(node, nodes.math_block)
    markup = tex2mathml(node.astext(), block)
    # Bars and slashes would otherwise be spaced and stretched as operators.
    tight = r'<mo lspace="0" rspace="0" stretchy="false">\1<'
    markup = re.sub(r"<mo[^>]*>([|‖/])<", tight, markup)
    translator.body.append(f'<div class="formula">{markup}</div>' if block else markup)
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
