agent_sources += files('charset.c')

# The only installed program that links the HTML parser.
gumbo = dependency('gumbo', include_type: 'system')
html_sources = files('content.c', 'render.c', 'writing.c')
executable('llm-agent-html', 'charset.c', 'main.c', '../../core/verbatim.c', html_sources, install: true,
           install_dir: private_dir, dependencies: [base, gumbo])
