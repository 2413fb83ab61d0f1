# `make docs` builds the site into build/site. The hook adds the pages and makes the menu.
site_name: clcuda
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site also opens straight from disk
hooks: [scripts/docs_site.py]
theme:
  name: readthedocs
  hljs_languages: [lisp]
validation:
  links: {absolute_links: warn, anchors: warn, unrecognized_links: warn}
markdown_extensions:
  - pymdownx.highlight: {use_pygments: false}
  - pymdownx.superfences  # for code inside lists
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as on GitHub
