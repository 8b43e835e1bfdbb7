site_name: react-agent

nav:
  - index.md
  - Guides:
      - middleware.md
      - graphs.md
      - stopping.md
      - serving.md
      - tools.md
      - models.md
      - chat.md
      - data.md
      - analysis.md
      - operating.md
      - workflows.md
      - batches.md
      - migrating.md
  - Reference:
      - api.md
      - reference.md
  - Project:
      - architecture.md
      - benchmarks.md

theme:
  name: readthedocs

# `make docs` builds strictly, so each of these warnings fails the build.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_", "!^model_post_init$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
