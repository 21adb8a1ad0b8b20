agent_sources += files(
  'budget.c',
  'cancel.c',
  'child-plan.c',
  'child.c',
  'config.c',
  'http.c',
  'ignore.c',
  'local-files.c',
  'model.c',
  'normalize.c',
  'path-pattern.c',
  'proxy.c',
  'schema-index.c',
  'schema.c',
  'secret-names.c',
  'server.c',
  'trust.c',
  'verbatim.c',
  'workspace.c',
  'yaml.c',
)
agent_deps += [dependency('yaml-0.1'), microhttpd.partial_dependency(compile_args: true, includes: true)]
agent_tests += [['verbatim', files('test-verbatim.c')], ['yaml', files('test-yaml.c')]]
