scdoc = find_program('scdoc')

foreach page : [
  'libllm.3',
  'llm-agent.1',
  'llm-agent.conf.5',
  'llm.4',
  'llmctl.1',
  'llmd.8',
  'llmd.conf.5',
]
  custom_target(input: page + '.scd', output: page, command: scdoc, feed: true, capture: true, install: true,
                install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
endforeach

# These pages and some error messages send their readers to the guide.
doc_dir = get_option('datadir') / 'doc/llmd'
install_data('../README.md', '../README.zh.md', install_dir: doc_dir)
install_subdir('../docs', install_dir: doc_dir)

# So that `man llm_prompt` finds the library's page.
foreach line : import('fs').read(libllm_symbols).split('\n')
  if line.strip().startswith('llm_')
    install_symlink(line.strip().strip(';') + '.3', pointing_to: 'libllm.3', install_dir: get_option('mandir') / 'man3')
  endif
endforeach
