subdir('convert')

hub_sources = files(
  'conversion.c',
  'copy.c',
  'download/choose.c',
  'download/download.c',
  'download/fetch.c',
  'download/http.c',
  'download/repository.c',
  'draft.c',
  'hash.c',
  'in-place.c',
  'inputs.c',
  'job.c',
  'main.c',
  'naming.c',
  'progress.c',
  'pull-hub.c',
  'seal.c',
  'space.c',
  'staging.c',
  'step.c',
)

# libcrypto uses the CPU's SHA instructions, which libsodium and GLib do not. libcurl loads it anyway.
executable('llmd-hub', hub_sources, convert_sources, install: true, install_dir: private_dir,
           dependencies: [protocol, dependency('libcurl', version: '>=7.85'), dependency('libcrypto')])

fuzz_programs += {
  'name': 'hub',
  'targets': files('../../tests/fuzz/tree.c', 'convert/fuzz-checkpoint.c', 'convert/fuzz-safetensors.c',
                   'download/fuzz-hub.c', 'fuzz-in-place.c', 'fuzz-step.c'),
  'sources': convert_sources + files('conversion.c', 'download/choose.c', 'download/http.c', 'download/repository.c',
                                     'hash.c', 'in-place.c', 'inputs.c', 'naming.c', 'pull-hub.c', 'space.c',
                                     'staging.c', 'step.c'),
  'dependencies': [protocol, dependency('libcurl'), dependency('libcrypto')],
  'wraps': ['curl_easy_getinfo', 'curl_easy_perform', 'curl_easy_setopt', 'progress_report', 'progress_wait',
            'step_inspect', 'subprocess_spawn'],
}
