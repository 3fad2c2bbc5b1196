title: Where Does the Line Bend?
author: The authors of Where Does the Line Bend?
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*", "**/.*", _build, analysis_lib, benchmarks, data, dist, reports, tests]

execute:
  # For a bare `jupyter-book build`. `analysis-book build` executes the notebooks itself, in
  # parallel, and knows when the library or the data have changed under them.
  execute_notebooks: force
  timeout: 300
  stderr_output: warn

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

html:
  favicon: book/_static/favicon.svg
  home_page_in_navbar: false

latex:
  use_jupyterbook_latex: false

bibtex_bibfiles: [book/references.bib]

sphinx:
  recursive_update: true
  extra_extensions:
    - sphinx-mathjax-offline
    - sphinx.ext.autodoc
    - analysis_lib.publishing.extension
  config:
    project: Where Does the Line Bend?
    language: en
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_theme_options:
      navbar_persistent: []
      pygments_light_style: github-light
      pygments_dark_style: github-dark
      use_fullscreen_button: false
      footer_content_items: [extra-footer.html]
      extra_footer: Text and code are under the MIT licence. The data sets keep their own terms.
    myst_heading_anchors: 3
    nb_render_markdown_format: myst
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    add_module_names: false
    autodoc_member_order: bysource
    autodoc_typehints: none
    toc_object_entries_show_parents: hide
    copybutton_prompt_text: ">>> |\\.\\.\\. "
    copybutton_prompt_is_regexp: true
