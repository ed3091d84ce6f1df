# Each test links the logic of the one program whose headers it includes.
unit_tests = {
  'test_capture': daemon_dep,
  'test_parse': common_dep,
}
