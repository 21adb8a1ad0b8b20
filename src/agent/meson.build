# Each folder adds to these.
agent_sources = files('extensions.c', 'places.c', 'sections.c')
agent_deps = [cli, curl_headers, sqlite, threads]
# Each is [name, source] of a unit test.
agent_tests = []

subdir('core')
subdir('supervisor')
subdir('loop')
subdir('tools')
subdir('skills')
subdir('mcp')
subdir('memory')
subdir('tasks')
subdir('flow')
subdir('channels')
subdir('terminal')

agent = declare_dependency(link_with: static_library('agent', agent_sources, dependencies: agent_deps,
                                                     c_pch: fuzz_pch),
                           dependencies: agent_deps)
executable('llm-agent', 'main.c', 'completers.c', dependencies: agent, install: true,
           install_rpath: '$ORIGIN/../' + get_option('libdir'))

# Through this, pytest reaches the validator.
executable('schema-driver', '../../tests/drivers/schema-driver.c', dependencies: agent)

foreach entry : agent_tests
  test('agent-' + entry[0], executable('test-' + entry[0], entry[1], dependencies: agent), protocol: 'tap')
endforeach

# See tests/fuzz/agent-fuzz.h.
agent_stand_ins = []
foreach name : ['cancel_poll', 'child_capture', 'child_run', 'child_start', 'exchange_add_header',
                'exchange_get_header', 'exchange_get_parameter', 'exchange_reply', 'exchange_send_event',
                'g_async_queue_timeout_pop', 'g_thread_join', 'g_thread_new', 'g_thread_try_new', 'html_to_markdown',
                'http_connect', 'http_connection_free', 'http_connection_get_fd', 'http_connection_read',
                'http_connection_write', 'http_send', 'link_connected', 'llm_job_free', 'llm_job_next',
                'llm_request_from_json', 'llm_submit', 'log_line', 'mcp_cache_write', 'memory_file_write',
                'redis_call', 'secret_read', 'server_start', 'service_call', 'subprocess_private_dir',
                'workshop_perform']
  agent_stand_ins += '-Wl,--wrap=' + name
endforeach
fuzz_programs += {
  'name': 'agent',
  'targets': files(
    '../../tests/fuzz/agent-fuzz.c',
    '../../tests/fuzz/agent-model.c',
    '../../tests/fuzz/agent-outside.c',
    'channels/fuzz-chat-rows.c',
    'channels/fuzz-feishu-frame.c',
    'channels/fuzz-intake.c',
    'channels/fuzz-platform.c',
    'channels/fuzz-split.c',
    'core/fuzz-agent-config.c',
    'core/fuzz-bearer.c',
    'core/fuzz-path-pattern.c',
    'core/fuzz-state-files.c',
    'core/fuzz-validator.c',
    'core/fuzz-yaml.c',
    'flow/fuzz-expression.c',
    'flow/fuzz-journal.c',
    'flow/fuzz-quotations.c',
    'flow/fuzz-workflow.c',
    'loop/fuzz-call-mending.c',
    'loop/fuzz-conversation.c',
    'loop/fuzz-rights-command.c',
    'loop/fuzz-session-file.c',
    'mcp/fuzz-mcp-client.c',
    'mcp/fuzz-mcp-input.c',
    'mcp/fuzz-mcp-serve.c',
    'memory/archive/fuzz-archive.c',
    'memory/dreams/fuzz-dream.c',
    'memory/forget/fuzz-forgetting.c',
    'memory/improve/fuzz-proposal.c',
    'memory/improve/fuzz-suite.c',
    'memory/kb/fuzz-citations.c',
    'memory/kb/fuzz-notes.c',
    'memory/kb/fuzz-passages.c',
    'memory/text/fuzz-words.c',
    'skills/fuzz-instructions.c',
    'supervisor/fuzz-orders.c',
    'supervisor/fuzz-watching.c',
    'tasks/fuzz-api-order.c',
    'tasks/fuzz-cron.c',
    'tasks/fuzz-heartbeat.c',
    'tasks/fuzz-ledger-rows.c',
    'tasks/fuzz-schedules.c',
    'tasks/fuzz-task-api.c',
    'terminal/fuzz-keys.c',
    'terminal/fuzz-terminal-markdown.c',
    'tools/fuzz-added-tool.c',
    'tools/fuzz-checkpoints.c',
    'tools/html/fuzz-html.c',
    'tools/web/fuzz-socks.c',
    'tools/web/fuzz-url.c',
    'tools/web/fuzz-web-tools.c',
    'tools/worker/fuzz-edit.c',
  ),
  'sources': [html_sources, supervisor_parsers, worker_sources, files('channels/test-split-whole.c')],
  'dependencies': [agent, gumbo, dependency('libcurl')],
  'link_args': agent_stand_ins,
}
