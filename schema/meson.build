schema_sql = custom_target(
  input: ['tables.sql', 'views.sql', 'find_roots.sql', 'sum_up.sql'],
  output: 'schema_sql.h',
  command: [embed, '@OUTPUT@', '@INPUT@'],
)
