supervisor_parsers = files('git-config.c', 'plan.c')
executable('llm-agent-run', 'broker.c', 'calls.c', 'files.c', 'guard.c', 'ledger.c', 'main.c', 'namespaces.c',
           'start.c', 'tree.c', supervisor_parsers, dependencies: base, install: true, install_dir: private_dir)
