agent_sources += files(
  'chat-command.c',
  'chat.c',
  'export.c',
  'keyboard.c',
  'keys.c',
  'markdown.c',
  'screen.c',
  'script.c',
  'session-commands.c',
  'style.c',
  'take-over.c',
  'talk.c',
  'tty-mode.c',
  'view.c',
)
agent_deps += dependency('md4c')
agent_tests += [['markdown', files('test-markdown.c')]]
