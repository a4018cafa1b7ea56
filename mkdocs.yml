site_name: molscatter
site_description: Molecular energies in milliseconds, learned from DFT
strict: true
use_directory_urls: false  # the pages then open from a folder, without a server
exclude_docs: hooks.py
hooks: [docs/hooks.py]

theme:
  name: material
  font: false  # nothing is fetched
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            members_order: source
            separate_signature: true

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - index.md
  - tutorial.md
  - organic.md
  - Get data: [input.md, generation.md, labelling.md, store.md]
  - Train and predict: [models.md, python.md, potential.md, relaxing.md, delta.md, uncertainty.md, report.md, densities.md]
  - Automate: [recipes.md, active.md, scheduling.md]
  - Beyond chemistry: [signals.md, operators.md]
  - How it works: [method.md, regressors.md, science.md]
  - Reference: [cli.md, api.md, limits.md, benchmarks.md, changelog.md]
  - Contribute: [contributing.md, architecture.md]
