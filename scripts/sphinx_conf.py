"""Sphinx's settings for the web pages. book.py copies this file beside the pages, as conf.py."""

project = html_title = "The Discrete-Log Clock"
extensions = ["myst_nb"]
nb_execution_mode = "off"
nb_merge_streams = True
myst_heading_anchors = 3
html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["wide.css"]
html_copy_source = html_show_copyright = False
