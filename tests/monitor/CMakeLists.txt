stepscope_test(monitor DEPS monitor top)

# The program from outside: processes, signals, terminals and sockets, for which Python is the shorter way.
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
add_test(NAME wrapped COMMAND ${Python3_EXECUTABLE} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR} -p *_test.py)
set_tests_properties(wrapped PROPERTIES ENVIRONMENT STEPSCOPE=$<TARGET_FILE:stepscope> TIMEOUT 900)
