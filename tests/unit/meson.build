# Each test links the logic of the one program whose headers it includes.
unit_tests = {
  'test_address_space': daemon_dep,
  'test_call_site': daemon_dep,
  'test_capture': daemon_dep,
  'test_cfi_plain': worker_dep,
  'test_cgroups': daemon_dep,
  'test_command_script': common_dep,
  'test_demangle': worker_dep,
  'test_disassembler': common_dep,
  'test_inferred_rules': worker_dep,
  'test_kernel_symbols': daemon_dep,
  'test_options': client_dep,
  'test_page_rules': worker_dep,
  'test_parse': common_dep,
  'test_periods': daemon_dep,
  'test_pipeline': daemon_dep,
  'test_python_lines': daemon_dep,
  'test_radix_sort': common_dep,
  'test_saved_registers': common_dep,
  'test_session_files': daemon_dep,
  'test_time_range': query_dep,
  'test_unwind_step': common_dep,
  'test_verify': client_dep,
}

# These load BPF.
unit_tests_for_root = ['test_kernel_symbols']
