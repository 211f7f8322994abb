- id: envcheck
  name: envcheck (environment)
  description: Says whether the project's installed environment will fail
  entry: envcheck check
  language: python
  pass_filenames: false
  always_run: true

- id: envcheck-lock
  name: envcheck (lock files)
  description: Says whether what the requirements and lock files would install will fail on the project's targets
  entry: envcheck check --lock
  language: python
  require_serial: true
  files: '(^|/)([^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]+\.(txt|in)|pyproject\.toml|(uv|poetry|pdm)\.lock|pylock(\.[^/]+)?\.toml|environment([._-][^/]*)?\.ya?ml|Pipfile(\.lock)?|pixi\.toml|cog\.yaml)$'
  # Lists of a system's packages, and prose, go by such names too.
  exclude: '(?i)(^|[/._-])(apt|apk|deb|debian|ubuntu|yum|dnf|rpm|brew|os|system|bindep|hardware)[._-]?requirements|requirements[/._-](apt|apk|deb|debian|ubuntu|yum|dnf|rpm|brew|os|system)\.'

- id: envcheck-resolve
  name: envcheck (resolved wheels)
  description: Resolves the dependency files, downloads their wheels and says whether those will fail
  entry: envcheck check --resolve --lock
  language: python
  additional_dependencies: [uv]
  require_serial: true
  stages: [manual]
  files: '(^|/)(requirements\.(txt|in)|pyproject\.toml|Pipfile|pixi\.toml|cog\.yaml)$'
