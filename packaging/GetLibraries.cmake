# Under pip, before the compiler is looked for. As root on Debian or Ubuntu, as in most containers, this installs what
# the build lacks, as `make` does. pip hides sudo's prompt, so others get the command from cmake/Libraries.cmake.
execute_process(COMMAND id -u OUTPUT_VARIABLE user OUTPUT_STRIP_TRAILING_WHITESPACE)
if(user STREQUAL "0" AND NOT "$ENV{STEPSCOPE_SETUP}" STREQUAL "0")
  execute_process(COMMAND bash ${CMAKE_CURRENT_LIST_DIR}/../scripts/setup)
endif()
