# These need libc and jansson alone, so that libllm can share them without linking GLib.
base_libc = declare_dependency(
  include_directories: src_include,
  link_with: static_library('base-libc', files('error.c', 'frame.c', 'home.c', 'json-reader.c', 'unix-socket.c',
                                               'utf8.c'),
                            include_directories: src_include, dependencies: jansson, pic: true,
                            gnu_symbol_visibility: 'hidden'))

base_sources = files(
  'browser.c',
  'call-filter.c',
  'certificates.c',
  'cgroup.c',
  'channel.c',
  'cpu-budget.c',
  'database.c',
  'fields.c',
  'files.c',
  'ini.c',
  'injection-lexicon.c',
  'injection.c',
  'json-writer.c',
  'json.c',
  'landlock.c',
  'libcurl.c',
  'library.c',
  'log.c',
  'random.c',
  'redis-address.c',
  'sandbox-calls.c',
  'sandbox-files.c',
  'schema-refs.c',
  'settings.c',
  'sse.c',
  'subprocess.c',
  'systemd.c',
  'text.c',
  'tcp.c',
  'uri.c',
  'user-path.c',
)
base_deps = [base_libc, glib, jansson, libm, seccomp]
# Only a program that uses database.c needs to link SQLite.
base = declare_dependency(link_with: static_library('base', base_sources, dependencies: [
  base_deps, curl_headers, sqlite.partial_dependency(compile_args: true, includes: true)]), dependencies: base_deps)

foreach name : [
  'cpu-budget',
  'fields',
  'frame',
  'json',
]
  test(name, executable('test-' + name, 'test-' + name + '.c', dependencies: base), protocol: 'tap')
endforeach
test('database', executable('test-database', 'test-database.c', dependencies: [base, sqlite]), protocol: 'tap')

base_fuzzers = files(
  'fuzz-address.c',
  'fuzz-cgroup.c',
  'fuzz-fields.c',
  'fuzz-frame.c',
  'fuzz-ini.c',
  'fuzz-injection.c',
  'fuzz-json.c',
  'fuzz-sse.c',
  'fuzz-text.c',
)

quote_lines = find_program('quote-lines')

if host_machine.cpu_family() == 'x86_64'
  executable('fault-driver', '../../tests/drivers/fault-driver.c', dependencies: seccomp,
             override_options: ['b_sanitize=none'])
endif
# scripts/test-threads builds this by itself. Naming it here gives the linters its flags.
static_library('thread-annotations', '../../tests/threads/annotations.c', c_args: '-DREPORTS_PATH=""',
               dependencies: glib, build_by_default: false)
