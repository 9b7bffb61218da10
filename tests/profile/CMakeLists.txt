# The program against the scripted engines in tests/doubles.
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
file(GLOB suites CONFIGURE_DEPENDS *_test.py)
foreach(suite IN LISTS suites)
  get_filename_component(name ${suite} NAME_WE)
  string(REGEX REPLACE "_test$" "" name ${name})
  add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -B ${suite})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT STEPSCOPE=${PROJECT_BINARY_DIR}/bin/stepscope)
endforeach()
