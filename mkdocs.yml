site_name: playout
site_description: Markov decision processes in Python, solved, learned and searched at compiled speed.
use_directory_urls: false # The built site then opens from disk, with no server.
exclude_docs: hooks.py
hooks: [docs/hooks.py]
extra_css: [style.css]
watch: [README.md, src]

validation:
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  palette: {primary: blue grey, accent: teal}
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight, toc.follow]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: # Leave out the members that only playout's own modules call.
              - "!^_(?!_call__$)"
              - "!^(default_steps|learner|predictor|settings|search_in)$"
              - "!^(brief|facts|figures|label|sign|signed|standing|summary)$"
              - "!^(actor|bind|cost|fingerprint|has_memory|is_python|is_simple|portable|uses_gpu|weights|weights_within)$"
              - "!^(below|bits|flip|pick|pick_from|restart|unit)$"
              - "!^(depth|derived|idle|starting|valued)$"
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            overloads_only: false
            separate_signature: true
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start here:
      - Overview: index.md
      - tutorial.md
      - choosing.md
  - How to:
      - how-to/costs.md
      - how-to/time-varying.md
      - how-to/continuous-states.md
      - how-to/continuous-time.md
      - how-to/hidden-state.md
      - how-to/from-other-libraries.md
      - how-to/write-a-learner.md
      - how-to/train-a-game.md
  - Describing a problem:
      - models.md
      - compiling.md
      - files.md
      - gymnasium.md
  - Methods:
      - exact.md
      - continuous.md
      - learning.md
      - agents.md
      - fitted.md
      - tuning.md
      - dqn.md
      - search.md
      - selfplay.md
      - logs.md
  - Working with results:
      - policies.md
      - compare.md
      - plots.md
  - Reference:
      - reference.md
      - cli.md
  - About:
      - textbook.md
      - benchmarks.md
      - timings.md
      - architecture.md
      - Changelog: CHANGELOG.md
