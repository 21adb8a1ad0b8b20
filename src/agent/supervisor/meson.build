supervisor_parsers = files('git-config.c', 'ledger.c', 'picture.c', 'plan.c', 'proc-text.c')
executable('llm-agent-run', 'broker.c', 'calls.c', 'files.c', 'guard.c', 'main.c', 'namespaces.c',
           'start.c', 'tree.c', supervisor_parsers, dependencies: base, install: true, install_dir: private_dir)
