deps_dir = get_option('deps')
if deps_dir == ''
  error('Run scripts/setup, which fetches libllama and then configures this build.')
endif
llama_dir = deps_dir / 'llama'

# Naming the inputs makes Meson run this again when one of them changes.
configure_file(input: ['compat.h', llama_dir / 'include/llama.h'], output: 'llama-features.h', capture: true,
               command: [find_program('compat-features'), '@INPUT@'])

# libllama may need a newer C library than the one we link with; it then runs under its own (see scripts/with-llama).
llama = declare_dependency(
  compile_args: ['-isystem', llama_dir / 'include'],
  include_directories: include_directories('.'),
  link_args: ['-L' + llama_dir / 'link', '-lllama', '-lggml', '-lggml-base', '-Wl,--allow-shlib-undefined'])
with_llama = [find_program(meson.project_source_root() / 'scripts/with-llama'), llama_dir / 'runtime']

subdir('rust')
subdir('kernels')
subdir('prompt')
subdir('reply')

engine_sources = files(
  'adapters.c',
  'cores.c',
  'encode/encoder.c',
  'encode/inputs.c',
  'encode/pooler.c',
  'encode/segments.c',
  'footprint.c',
  'generate/admission.c',
  'generate/batch.c',
  'generate/cells.c',
  'generate/draft.c',
  'generate/generator.c',
  'generate/kv.c',
  'generate/sampler.c',
  'generate/scheduler.c',
  'generate/sequence.c',
  'generate/snapshot-file.c',
  'generate/snapshots.c',
  'generate/watermarker.c',
  'gguf-header.c',
  'inspect.c',
  'kernels/kernels.c',
  'normalization.c',
  'placement.c',
  'probe.c',
  'quantize.c',
  'runtime.c',
  'sealed-model.c',
  'serve/board.c',
  'serve/contention.c',
  'serve/job.c',
  'serve/runner.c',
  'serve/serve.c',
  'serve/shares.c',
  'serve/tokenize.c',
  'vocab.c',
)
engine_deps = [protocol, llama, rust, threads]
engine = declare_dependency(
  link_with: static_library('engine', engine_sources, prompt_sources, reply_sources, dependencies: engine_deps,
                            link_with: vector_kernels),
  dependencies: engine_deps)

# An RPATH, unlike a RUNPATH, also serves the libraries that libllama needs.
executable('llmd-engine', 'main.c', dependencies: engine, install: true, install_dir: private_dir,
           install_rpath: '$ORIGIN/runtime', link_args: '-Wl,--disable-new-dtags')

foreach path : kernel_tests + ['generate/test-watermarker', 'reply/test-output', 'serve/test-contention']
  name = path.split('/')[-1]
  program = executable(name, path + '.c', dependencies: engine, link_whole: checked_kernels)
  test(name, with_llama[0], args: [with_llama[1], program], protocol: 'tap')
endforeach
# pytest reaches one layer of the engine through each of these.
drivers_dir = meson.project_source_root() / 'tests/drivers'
foreach name : ['prompt-driver', 'reply-driver']
  executable(name, drivers_dir / name + '.c', drivers_dir / 'line-driver.c', dependencies: engine)
endforeach
foreach name : ['rpc-driver', 'sandbox-driver']
  executable(name, drivers_dir / name + '.c', dependencies: engine)
endforeach

# scripts/get-llama builds this by itself. Naming it here gives the linters its flags.
executable('llama-check', 'llama-check.c', include_directories: src_include, dependencies: llama)

install_subdir(llama_dir / 'runtime', install_dir: private_dir)

# tests/fuzz/small-gguf.c and small-vocab.c stand in for ggml and libllama.
fuzz_programs += {
  'name': 'engine',
  'targets': files('../../tests/fuzz/small-gguf.c', '../../tests/fuzz/small-vocab.c', 'fuzz-gguf.c',
                   'generate/fuzz-snapshot.c', 'prompt/fuzz-prompt.c', 'prompt/fuzz-tokenizer.c', 'reply/fuzz-reply.c',
                   'serve/fuzz-engine-orders.c'),
  'sources': reply_sources + files('footprint.c', 'generate/snapshot-file.c', 'generate/snapshots.c',
                                   'gguf-header.c', 'inspect.c', 'normalization.c',
                                   'prompt/abilities.c', 'prompt/chat-template.c', 'prompt/conversation.c',
                                   'prompt/markers.c', 'prompt/token-floor.c', 'prompt/tokenizer.c',
                                   'prompt/tool-text.c', 'prompt/turn.c', 'serve/board.c', 'serve/job.c',
                                   'serve/shares.c', 'vocab.c'),
  'dependencies': [protocol, llama.partial_dependency(compile_args: true, includes: true), rust],
  'wraps': ['frame_send'],
}
