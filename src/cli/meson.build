# What llmctl and llm-agent share.
cli_sources = files(
  'command.c',
  'completion.c',
  'full-screen.c',
  'input.c',
  'line-editor.c',
  'output.c',
  'program.c',
  'service.c',
  'terminal-mode.c',
)
cli_deps = [base, libllm, dependency('libedit', include_type: 'system')]
cli = declare_dependency(link_with: static_library('cli', cli_sources, dependencies: cli_deps), dependencies: cli_deps)
