site_name: mws
site_dir: build/site
use_directory_urls: false  # so that the site opens from disk
theme:
  font: false
  features: [content.code.copy, navigation.sections]
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warn_missing_types: false, returns_multiple_items: false, returns_named_value: false}
            docstring_section_style: list
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - gallery.md
  - Analyse your data: [images.md, connectomes.md, spectra.md, genes.md, api.md]
  - Understand the result: [report.md, checks.md, new-data.md, screening.md, parts.md, model.md, limits.md]
  - Build with JAX: [committee.md, signal-space.md, shrinking.md, pruning.md, bottlenecks.md, clusters.md]
  - Reference:
      - commands.md
      - files.md
      - model-format.md
      - reference/mws.md
      - reference/sklearn.md
      - reference/committee.md
      - reference/core.md
      - reference/bottleneck.md
      - reference/sweep.md
  - Evidence: [results.md, paper.md, kruschke.md]
