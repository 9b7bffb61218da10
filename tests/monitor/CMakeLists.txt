stepscope_test(monitor DEPS monitor top)

# The program from outside: processes, signals, terminals and sockets, for which Python is the shorter way.
find_program(PYTHON3 python3)
if(NOT PYTHON3)
  message(STATUS "No python3, so `stepscope run` is not tested from outside")
else()
  add_test(NAME wrapped COMMAND ${PYTHON3} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR} -p *_test.py)
  set_tests_properties(wrapped PROPERTIES ENVIRONMENT STEPSCOPE=$<TARGET_FILE:stepscope> TIMEOUT 900)
endif()
