- id: earmark-lint
  name: earmark lint
  description: Find queue settings and keys that make a job run twice.
  entry: earmark lint
  language: python
  additional_dependencies: [".[lint]"]
  # The two settings of a pair are in different files, of almost any type.
  pass_filenames: false
  always_run: true
