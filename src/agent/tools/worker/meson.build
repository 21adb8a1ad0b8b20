worker_sources = files('change.c', 'diff.c', 'document.c', 'job.c', 'read.c', 'search.c', 'walk.c')
executable('llm-agent-files', 'main.c', worker_sources, '../placeholder.c', '../../core/ignore.c',
           '../../core/path-pattern.c', dependencies: base, install: true, install_dir: private_dir)
