site_name: rankwise
use_directory_urls: false # so that site/index.html opens without a server
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/site_pages.py]
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from the web
extra_css: [site.css]
plugins:
  - search
  - autorefs:
      resolve_closest: true # a public name is also on the page of its module
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: ["docs/site_pages.py:DoctestExamples"]
            docstring_style: google
            docstring_section_style: list
            show_root_heading: true
            merge_init_into_class: true
            members_order: source
markdown_extensions:
  - admonition
  - tables
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
# docs/site_pages.py adds index.md, changelog.md and the Python reference.
nav:
  - Start: [index.md, tutorial.md, glossary.md]
  - Dimension and generation: [dimension.md, your_data.md, lwgan.md, samples.md, comparison.md]
  - Classifiers: [adversarial.md, certificates.md, compression.md, cnn.md]
  - Experiments: [runs.md, sweeps.md, clusters.md, reports.md, extending.md, training.md]
  - Look up: [api.md, config.md, data.md, results.md, papers.md, changelog.md, development.md]
