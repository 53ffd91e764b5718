# Stands for a person's own edit, which `sordino submit` gates. Nothing is run.
program: sh
internal: true
needs_endpoint: false
