page_html = custom_target(
  input: 'web/index.html',
  output: 'page.html',
  depfile: 'page.html.d',
  command: [find_program('assemble.py'), '@INPUT@', '@OUTPUT@', '@DEPFILE@'],
)

client_sources += custom_target(
  input: page_html,
  output: 'page_html.h',
  command: [embed, '@OUTPUT@', '@INPUT@'],
)
