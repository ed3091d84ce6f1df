# Each test links the logic of the one program whose headers it includes.
unit_tests = {
  'test_parse': common_dep,
}
