agent_sources += files(
  'address.c',
  'browser.c',
  'download.c',
  'fetch.c',
  'relay.c',
  'route.c',
  'save.c',
  'search.c',
  'settings.c',
  'socks.c',
)
agent_tests += [['address', files('test-address.c')]]
